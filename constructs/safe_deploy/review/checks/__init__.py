"""The checks on templates. A check raises `UnresolvedError` where the template does not settle it."""
