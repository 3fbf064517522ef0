"""The made-up records that every sandbox starts with. They are the same on every start."""

from datetime import date, timedelta
from decimal import Decimal
from typing import Any

FIRST_NAMES = ("Amara", "Bjørn", "Chen", "Dalia", "Émile", "Farah", "Goran", "Hana", "Iker", "Jun", "Kofi")
LAST_NAMES = ("Abara", "Brandt", "Costa", "Dubois", "Eze", "Fujita", "García", "Haddad", "Ivanov", "O'Neil")
COUNTRIES = ("US", "CA", "GB", "DE", "FR", "JP", "BR")
JOBS = (
    ("Finance", "Accountant"),
    ("Engineering", "Developer"),
    ("Sales", "Manager"),
    ("People", "Recruiter"),
)


def _name(index: int) -> tuple[str, str]:
    return FIRST_NAMES[index % len(FIRST_NAMES)], LAST_NAMES[index % len(LAST_NAMES)]


def worker(index: int) -> dict[str, str]:
    """Keyed by the field names of WQL."""
    first_name, last_name = _name(index)
    department, title = JOBS[index % len(JOBS)]
    employee_id = str(21001 + index)
    return {
        "workdayID": f"e{index + 1:031x}",
        "employeeID": employee_id,
        "firstName": first_name,
        "lastName": last_name,
        "fullName": f"{first_name} {last_name}",
        "email": f"worker{employee_id}@example.com",
        "country": COUNTRIES[index % len(COUNTRIES)],
        "hireDate": str(date(2015, 1, 5) + timedelta(days=index * 37 % 3650)),
        "department": department,
        "businessTitle": title,
    }


def collections() -> dict[str, list[Any]]:
    return {
        "balances": [
            {"id": "ledger", "currency": "USD", "amount": Decimal("18250.40")},
            {"id": "bank", "currency": "USD", "amount": Decimal("18175.15")},
        ],
        "orders": [_order(number) for number in range(1, 46)],
        "contacts": [_contact(number) for number in range(1, 61)],
    }


def _order(number: int) -> dict[str, object]:
    return {
        "id": f"ORD-{number:03}",
        "contact": f"CON-{number * 7 % 60 + 1:03}",
        "status": "open" if number % 3 else "shipped",
        "amount": Decimal(1000 + number * 1375 % 9000).scaleb(-2),
    }


def _contact(number: int) -> dict[str, object]:
    return {
        "id": f"CON-{number:03}",
        "name": " ".join(_name(number)),
        "email": f"contact{number}@example.com",
    }
