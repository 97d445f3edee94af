"""CloudWatch Logs, served by moto."""

from rig.aws import backend
from rig.aws.account import Account
from rig.aws.faults import Call
from rig.aws.server import Response


class Logs:
    def __init__(self, account: Account) -> None:
        self._account = account

    def serve(self, call: Call) -> Response:
        return backend.forward(self._account, "logs", call.action, call.params)

    def create_group(self, group: str) -> None:
        backend.ask(self._account, "logs", "CreateLogGroup", logGroupName=group)

    def lines(self, group: str, stream: str) -> list[str]:
        streams = backend.ask(self._account, "logs", "DescribeLogStreams", logGroupName=group)["logStreams"]
        if stream not in [each["logStreamName"] for each in streams]:
            return []
        reply = backend.ask(self._account, "logs", "GetLogEvents", logGroupName=group, logStreamName=stream)
        return [event["message"] for event in reply["events"]]
