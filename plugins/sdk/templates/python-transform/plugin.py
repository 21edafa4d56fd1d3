from ytferry import Options, Row, transform


@transform(reads=["email", "age"], writes={"domain": "utf8"}, options={"min_age": 0})
def add_domain(row: Row, options: Options) -> Row | None:
    """Drops people under `min_age` and adds the domain of each address."""
    if row["age"] is not None and row["age"] < options["min_age"]:
        return None
    _, at, domain = row["email"].partition("@")
    if not at:
        raise ValueError("the address has no @")
    return {"domain": domain.lower()}
