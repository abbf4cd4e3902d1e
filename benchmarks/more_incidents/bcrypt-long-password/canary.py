import fastapi, httpx, jwt, redis, sqlalchemy, structlog

from passlib.context import CryptContext

passwords = CryptContext(schemes=["bcrypt"], bcrypt__rounds=4)
assert passwords.verify("correct horse", passwords.hash("correct horse"))
