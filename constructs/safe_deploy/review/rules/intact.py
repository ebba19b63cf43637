"""The rules of the section "References"."""

_SECTION = "References"
