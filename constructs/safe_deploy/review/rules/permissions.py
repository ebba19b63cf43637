"""The rules of the section "Permissions"."""

_SECTION = "Permissions"
