"""Stacks, as far as SignalResource goes. moto has no such call.

stack = world.cloudformation.stack("shop")
world.group("web", tags=stack.tags("Group"))
until(lambda: stack.signals, "a signal")
"""

import uuid
from dataclasses import dataclass, field

from rig.aws.account import Account
from rig.aws.faults import Call
from rig.aws.protocol import AwsError


@dataclass
class Stack:
    name: str
    id: str
    status: str = "CREATE_IN_PROGRESS"
    resources: set[str] = field(default_factory=set)
    signals: dict[str, str] = field(default_factory=dict)  # instance id: SUCCESS or FAILURE

    def tags(self, resource: str = "Group") -> dict[str, str]:
        """Add a group's resource, and return the tags that the group and its instances get."""
        self.resources.add(resource)
        values = {"stack-name": self.name, "stack-id": self.id, "logical-id": resource}
        return {f"aws:cloudformation:{key}": value for key, value in values.items()}


class CloudFormation:
    def __init__(self, account: Account) -> None:
        self.stacks: list[Stack] = []
        self._account = account

    def stack(self, name: str) -> Stack:
        self.stacks.append(Stack(name, self._account.arn("cloudformation", f"stack/{name}/{uuid.uuid4()}")))
        return self.stacks[-1]

    def signal_resource(self, call: Call) -> None:
        name, resource, sender, status = (
            call.params[key] for key in ("StackName", "LogicalResourceId", "UniqueId", "Status")
        )
        stack = next((each for each in self.stacks if name in (each.name, each.id)), None)
        if status not in ("SUCCESS", "FAILURE"):
            problem = f"Value '{status}' at 'status' failed to satisfy constraint"
        elif not stack:
            problem = f"Stack {name} does not exist"
        elif not stack.status.endswith("_IN_PROGRESS"):
            problem = f"Stack {stack.id} is in {stack.status} state and cannot be signaled"
        elif resource not in stack.resources:
            problem = f"Resource {resource} does not exist for stack {name}"
        elif sender in stack.signals and status == "SUCCESS":
            problem = (
                f"Signal with ID {sender} for resource {resource} already exists.  "
                "Signals may only be updated with a FAILURE status."
            )
        else:
            stack.signals[sender] = status
            self._account.timeline.add(sender, f"signalled {status} to {stack.name}")
            return
        raise AwsError("ValidationError", problem)
