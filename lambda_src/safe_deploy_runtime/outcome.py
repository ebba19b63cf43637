"""Decide from a handler's event and result how many requests there were, and how many failed."""

from __future__ import annotations


class Call:
    """What an event asks for. It is read before the handler runs, since handlers may change their event."""

    __slots__ = ("_message_ids", "_needs_proxy_response", "requests")

    def __init__(self, event: object) -> None:
        fields = event if isinstance(event, dict) else {}
        records = fields.get("Records")
        if not isinstance(records, list):
            records = []
        self.requests = len(records) or 1
        self._message_ids = [
            record["messageId"] for record in records if isinstance(record, dict) and "messageId" in record
        ]
        # An authorizer gets much the same event as a REST API's handler, plus methodArn.
        self._needs_proxy_response = "httpMethod" in fields and "requestContext" in fields and "methodArn" not in fields

    def failures(self, result: object) -> int:
        """How many of the requests failed, given what the handler returned."""
        if not isinstance(result, dict):
            return self.requests if self._needs_proxy_response else 0
        if result.get("batchItemFailures"):
            return self._failed_records(result["batchItemFailures"])
        status = str(result.get("statusCode"))
        if self._needs_proxy_response and not (status.isdigit() and isinstance(result.get("body") or "", str)):
            return self.requests  # the gateway answers 502 to a malformed response
        return self.requests if len(status) == 3 and status.startswith("5") else 0

    def _failed_records(self, reported: object) -> int:
        # Lambda fails the whole batch when an identifier is missing, empty or not one of the batch's.
        if not isinstance(reported, list):
            return self.requests
        failed = {str(item.get("itemIdentifier") or "") if isinstance(item, dict) else "" for item in reported}
        if "" in failed or (self._message_ids and not failed.issubset(self._message_ids)):
            return self.requests
        return min(len(failed), self.requests)
