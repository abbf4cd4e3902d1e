import sqlparse

ids = ", ".join(str(number) for number in range(4000))
(statement,) = sqlparse.parse(f"SELECT name FROM users WHERE id IN ({ids})")
assert statement.get_type() == "SELECT"
