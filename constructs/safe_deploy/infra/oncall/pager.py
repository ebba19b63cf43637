"""The topics that alarms notify."""

from collections.abc import Iterable, Iterator, Sequence

import aws_cdk as cdk
from aws_cdk import aws_iam as iam, aws_kms as kms, aws_sns as sns
from constructs import Construct

from safe_deploy.infra.adapters import acknowledge, before_synth, identity, properties, resource_of, same, warn
from safe_deploy.infra.inventory import Inventory, check_at_synth
from safe_deploy.infra.names import digest
from safe_deploy.model import options
from safe_deploy.model.objective import Urgency

_CLOUDWATCH = "cloudwatch.amazonaws.com"


class Pager(Construct):
    """Two encrypted topics that CloudWatch can publish to: one wakes a person, the other waits for working hours.

    One pager can serve every stack in its account and Region.

    Args:
        emails: Addresses that get pages, and tickets too unless `ticket_emails` is given.
        webhooks: HTTPS endpoints that get pages, such as a paging service's CloudWatch integration.
        ticket_emails: Addresses that get tickets.
        ticket_webhooks: HTTPS endpoints that get tickets.
        page_topic: Your own topic for pages. By default one is created.
        ticket_topic: Your own topic for tickets. By default one is created.
        key: Your own key for the topics that are created. By default one is created, and kept on removal.
    """

    page_topic: sns.ITopic
    ticket_topic: sns.ITopic
    key: kms.IKey | None

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        emails: Sequence[str] = (),
        webhooks: Sequence[str] = (),
        ticket_emails: Sequence[str] | None = None,
        ticket_webhooks: Sequence[str] = (),
        page_topic: sns.ITopic | None = None,
        ticket_topic: sns.ITopic | None = None,
        key: kms.IKey | None = None,
    ) -> None:
        pages = _subscribers("", emails, webhooks)
        tickets = _subscribers("ticket_", emails if ticket_emails is None else ticket_emails, ticket_webhooks)
        for option, topic in (("page_topic", page_topic), ("ticket_topic", ticket_topic)):
            if topic is not None and getattr(topic, "fifo", True):
                raise options.OptionError(
                    option, topic, "alarms publish only to standard topics. Pass an aws_sns.ITopic that is not FIFO."
                )
        if key is not None and not hasattr(key, "key_id"):
            raise options.OptionError("key", key, "pass an aws_kms.IKey.")
        if page_topic and ticket_topic:
            options.refuse_together("page_topic and ticket_topic", "set the key on your topics.", key=key)
        super().__init__(scope, id)

        self._arns: dict[tuple[str, Urgency], str] = {}
        self.key = key
        if not (page_topic and ticket_topic):
            self.key = key or kms.Key(self, "Key", description="Encrypts pages and tickets", enable_key_rotation=True)
            self._share_key("key", self.key)
        self.page_topic = self._adopt("page_topic", page_topic) if page_topic else self._create("Page")
        self.ticket_topic = self._adopt("ticket_topic", ticket_topic) if ticket_topic else self._create("Ticket")
        self._subscribe("Page", self.page_topic, pages)
        if same(self.ticket_topic, self.page_topic):
            tickets = {endpoint: protocol for endpoint, protocol in tickets.items() if endpoint not in pages}
        self._subscribe("Ticket", self.ticket_topic, tickets)
        check_at_synth(self, self._warn_if_unheard)

    def _ticket_statements(self) -> list[iam.PolicyStatement]:
        """What a role needs to open a ticket."""
        key = self.ticket_topic.master_key or self.key
        return [
            iam.PolicyStatement(actions=["sns:Publish"], resources=[self.ticket_topic.topic_arn]),
            *(
                [iam.PolicyStatement(actions=["kms:Decrypt", "kms:GenerateDataKey"], resources=[key.key_arn])]
                if key
                else []
            ),
        ]

    def _topic_arn_for(self, stack: cdk.Stack, severity: Urgency) -> str:
        """The topic for alarms in `stack`. They publish only within their Region, and ours admit one account."""
        key = (identity(stack), severity)
        if key not in self._arns:
            topic = self.page_topic if severity == "page" else self.ticket_topic
            env = topic.env
            places = [("Region", stack.region, env.region), ("account", stack.account, env.account)]
            for what, ours, theirs in places if isinstance(topic, sns.Topic) else places[:1]:
                if ours != theirs and not options.is_token(ours) and not options.is_token(theirs):
                    remedy = (
                        f"its topics are in {what} {theirs}, so alarms in {ours} cannot publish to them. "
                        "Create a Pager there."
                    )
                    raise options.OptionError("pager", self, remedy)
            self._arns[key] = topic.topic_arn
        return self._arns[key]

    def _create(self, id: str) -> sns.ITopic:
        topic = sns.Topic(self, id, master_key=self.key, enforce_ssl=True)
        topic.add_to_resource_policy(_publish_statement(topic))
        return topic

    def _adopt(self, option: str, topic: sns.ITopic) -> sns.ITopic:
        if topic.master_key:
            self._share_key(option, topic.master_key)
        if isinstance(topic, sns.Topic):
            before_synth(resource_of(topic, sns.CfnTopic), lambda: _allow_in_existing_policy(topic))
            check_at_synth(self, lambda inventory: _shuts_out_cloudwatch(inventory, topic))
        else:
            cdk.Annotations.of(self).add_info(
                f"{option} is imported: make sure that its policy and key admit {_CLOUDWATCH}."
            )
        return topic

    def _share_key(self, option: str, key: kms.IKey) -> None:
        if "alias/aws/" in key.key_id:
            raise options.OptionError(
                option, key, "CloudWatch cannot publish through an AWS-managed key. Use an aws_kms.Key."
            )
        statement = iam.PolicyStatement(
            principals=[iam.ServicePrincipal(_CLOUDWATCH)],
            actions=["kms:Decrypt", "kms:GenerateDataKey*"],
            resources=["*"],
        )
        if not key.add_to_resource_policy(statement).statement_added:
            warn(
                self,
                "imported-key",
                f"The key of {option} is imported. No alarm is delivered unless its policy allows {_CLOUDWATCH} "
                "kms:Decrypt and kms:GenerateDataKey*.",
            )

    def _subscribe(self, name: str, topic: sns.ITopic, protocols: dict[str, str]) -> None:
        for endpoint, protocol in protocols.items():
            # A digest, because a webhook's URL is often its secret.
            id = f"{name}{protocol.title()}{digest(str(cdk.Stack.of(self).resolve(endpoint)))}"
            subscription = sns.CfnSubscription(
                self, id, topic_arn=topic.topic_arn, protocol=protocol, endpoint=endpoint
            )
            acknowledge(
                subscription,
                {
                    "Serverless-SNSRedrivePolicy": (
                        "A notification replayed later would mislead; the alarm keeps its own history."
                    )
                },
            )

    def _warn_if_unheard(self, inventory: Inventory) -> Iterable[str]:
        for kind, topic, remedy in (
            ("page", self.page_topic, "emails or webhooks"),
            ("ticket", self.ticket_topic, "ticket_emails or ticket_webhooks"),
        ):
            if isinstance(topic, sns.Topic) and not inventory.where(sns.CfnSubscription, "topic_arn", topic.topic_arn):
                warn(
                    self,
                    f"no-{kind}-subscriber",
                    f"Nobody subscribes to the {kind} topic, so nobody will hear a {kind}. Pass {remedy}.",
                )
        return ()


def _subscribers(prefix: str, emails: Sequence[str], webhooks: Sequence[str]) -> dict[str, str]:
    """Protocols by endpoint."""
    by_email = {options.email(f"{prefix}emails", each): "email" for each in options.items(f"{prefix}emails", emails)}
    option = f"{prefix}webhooks"
    return by_email | {options.url(option, each, ("https",), 2000): "https" for each in options.items(option, webhooks)}


def _publish_statement(topic: sns.ITopic) -> iam.PolicyStatement:
    return iam.PolicyStatement(
        principals=[iam.ServicePrincipal(_CLOUDWATCH)],
        actions=["sns:Publish"],
        resources=[topic.topic_arn],
        conditions={"StringEquals": {"aws:SourceAccount": cdk.Aws.ACCOUNT_ID}},
    )


def _allow_in_existing_policy(topic: sns.ITopic) -> None:
    # Without a policy, SNS's default one admits the account's alarms, and adding one would displace it.
    if topic.node.try_find_child("Policy"):
        topic.add_to_resource_policy(_publish_statement(topic))


def _shuts_out_cloudwatch(inventory: Inventory, topic: sns.ITopic) -> Iterator[str]:
    """A key or policy that was attached around the topic's construct, where we cannot amend it."""
    if not topic.master_key and resource_of(topic, sns.CfnTopic).kms_master_key_id:
        yield f"{topic.node.path} has a key that cannot be opened to CloudWatch. Pass an aws_kms.Key as its master_key."
    for policy in inventory.in_stack(topic.stack, sns.CfnTopicPolicy, sns.CfnTopicInlinePolicy):
        found = properties(policy)
        applies = topic.stack.resolve(topic.topic_arn) in found.get("topics", [found.get("topicArn")])
        if applies and _CLOUDWATCH not in str(found):
            yield (
                f"{policy.node.path} keeps alarms from publishing to {topic.node.path}. "
                f"Allow {_CLOUDWATCH} sns:Publish in it."
            )
