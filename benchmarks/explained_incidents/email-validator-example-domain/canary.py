from email_validator import validate_email

assert validate_email("ada@example.com", check_deliverability=False).local_part == "ada"
