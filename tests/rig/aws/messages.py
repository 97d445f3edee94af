"""Every kind of message that AWS can put on the queue. Send one with `queue.send` (raw) or `queue.publish`."""

import uuid
from email.utils import formatdate

from rig.aws.account import REGION, Account, iso
from rig.aws.protocol import Params

LAUNCHING = "autoscaling:EC2_INSTANCE_LAUNCHING"
TERMINATING = "autoscaling:EC2_INSTANCE_TERMINATING"

_ACTIVITY_TYPES = {
    "LAUNCH": "EC2 Instance Launch Successful",
    "LAUNCH_ERROR": "EC2 Instance Launch Unsuccessful",
    "TERMINATE": "EC2 Instance Terminate Successful",
    "TERMINATE_ERROR": "EC2 Instance Terminate Unsuccessful",
}


def _uuid() -> str:
    return str(uuid.uuid4())


class Messages:
    """Builds messages about one group. An `event` is LAUNCH or TERMINATE, with or without _ERROR."""

    def __init__(self, account: Account, group: str) -> None:
        self._account = account
        self._group = group
        self.group_arn = account.arn("autoscaling", f"autoScalingGroup:{_uuid()}:autoScalingGroupName/{group}")

    def test_notification(self) -> Params:
        return self._header() | {"AutoScalingGroupARN": self.group_arn, "Event": "autoscaling:TEST_NOTIFICATION"}

    def notification(self, event: str, instance_id: str, reason: str = "", zone: str = "us-east-1a") -> Params:
        header = self.test_notification() | {"Event": f"autoscaling:EC2_INSTANCE_{event}"}
        return header | {"Progress": 100 if reason else 50} | self._activity(event, instance_id, reason, zone)

    def hook(self, transition: str, instance_id: str, name: str, **fields: str) -> Params:
        """`fields` add or replace some, such as Origin, Destination and NotificationMetadata."""
        return self._header() | self._action(transition, instance_id, name) | fields

    def hook_event(self, transition: str, instance_id: str, name: str) -> Params:
        kind = f"EC2 Instance-{'launch' if transition == LAUNCHING else 'terminate'} Lifecycle Action"
        return self._event("aws.autoscaling", kind, self.group_arn, self._action(transition, instance_id, name))

    def activity_event(self, event: str, instance_id: str, reason: str = "") -> Params:
        detail = self._activity(event, instance_id, reason, "us-east-1a")
        return self._event("aws.autoscaling", _ACTIVITY_TYPES[event], self.group_arn, detail)

    def refresh_event(self, stage: str = "Started") -> Params:
        detail = {"InstanceRefreshId": _uuid(), "AutoScalingGroupName": self._group}
        return self._event("aws.autoscaling", f"EC2 Auto Scaling Instance Refresh {stage}", self.group_arn, detail)

    def spot_event(self, instance_id: str, action: str = "terminate") -> Params:
        return self._ec2_event("EC2 Spot Instance Interruption Warning", instance_id, {"instance-action": action})

    def rebalance_event(self, instance_id: str) -> Params:
        return self._ec2_event("EC2 Instance Rebalance Recommendation", instance_id, {})

    def state_event(self, instance_id: str, state: str) -> Params:
        return self._ec2_event("EC2 Instance State-change Notification", instance_id, {"state": state})

    def health_event(self, *instance_ids: str) -> Params:
        code = "AWS_EC2_INSTANCE_RETIREMENT_SCHEDULED"
        detail = {
            "eventArn": f"arn:aws:health:{REGION}::event/EC2/{code}/{_uuid()}",
            "service": "EC2",
            "eventTypeCode": code,
            "eventTypeCategory": "scheduledChange",
            "startTime": formatdate(self._account.clock.now() + 86400, usegmt=True),
            "eventDescription": [{"language": "en_US", "latestDescription": "The hardware is degraded."}],
            "affectedEntities": [{"entityValue": each} for each in instance_ids],
        }
        return self._event("aws.health", "AWS Health Event", "", detail) | {"resources": list(instance_ids)}

    def every_kind(self, instance_id: str) -> list[Params]:
        reasons = {event: "There is no capacity." if "ERROR" in event else "" for event in _ACTIVITY_TYPES}
        hooks = {LAUNCHING: "muster-launch", TERMINATING: "muster-terminate"}
        stages = ("Started", "Succeeded", "Failed", "Cancelled", "Checkpoint Reached")
        return [
            self.test_notification(),
            *(self.notification(event, instance_id, reason) for event, reason in reasons.items()),
            *(self.activity_event(event, instance_id, reason) for event, reason in reasons.items()),
            *(self.hook(transition, instance_id, name) for transition, name in hooks.items()),
            *(self.hook_event(transition, instance_id, name) for transition, name in hooks.items()),
            *(self.refresh_event(stage) for stage in stages),
            self.spot_event(instance_id),
            self.rebalance_event(instance_id),
            self.state_event(instance_id, "terminated"),
            self.health_event(instance_id),
        ]

    def _header(self) -> Params:
        return {
            "Service": "AWS Auto Scaling",
            "Time": iso(self._account.clock.now(), milliseconds=True),
            "RequestId": _uuid(),
            "AccountId": self._account.id,
            "AutoScalingGroupName": self._group,
        }

    def _action(self, transition: str, instance_id: str, name: str) -> Params:
        return {
            "AutoScalingGroupName": self._group,
            "LifecycleHookName": name,
            "LifecycleActionToken": _uuid(),
            "LifecycleTransition": transition,
            "EC2InstanceId": instance_id,
        }

    def _activity(self, event: str, instance_id: str, reason: str, zone: str) -> Params:
        now = self._account.clock.now()
        verb = "Launching a new" if event.startswith("LAUNCH") else "Terminating"
        return {
            "AutoScalingGroupName": self._group,
            "ActivityId": _uuid(),
            "RequestId": _uuid(),
            "Description": f"{verb} EC2 instance: {instance_id}",
            "Cause": f"At {iso(now)} the group acted on a difference between desired and actual capacity.",
            "StartTime": iso(now - 1, milliseconds=True),
            "EndTime": iso(now, milliseconds=True),
            "StatusCode": "Failed" if event.endswith("ERROR") else "InProgress",
            "StatusMessage": reason,
            "EC2InstanceId": instance_id,
            "Details": {"Subnet ID": "subnet-0123456789abcdef0", "Availability Zone": zone},
        }

    def _ec2_event(self, kind: str, instance_id: str, detail: Params) -> Params:
        resource = self._account.arn("ec2", f"instance/{instance_id}")
        return self._event("aws.ec2", kind, resource, {"instance-id": instance_id} | detail)

    def _event(self, source: str, kind: str, resource: str, detail: Params) -> Params:
        return {
            "version": "0",
            "id": _uuid(),
            "detail-type": kind,
            "source": source,
            "account": self._account.id,
            "time": iso(self._account.clock.now()),
            "region": REGION,
            "resources": [resource],
            "detail": detail,
        }
