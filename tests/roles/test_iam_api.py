"""Roles and managed policies, as Terraform and CloudFormation keep them."""

import json

from roles_support import OTHER, allow, document, refusal, role_arn, trusting

from harness import ACCOUNT

TRUST = trusting("pipes")
SEND = document(allow("sqs:SendMessage", "arn:aws:sqs:*:*:a+b %20"))
AWS = "arn:aws:iam::aws:policy/"


def test_a_role_is_read_back_as_it_was_made_and_changed(site):
    iam, tags = site.iam, [{"Key": "team", "Value": "a"}]
    made = iam.create_role(RoleName="App", Path="/x/y/", AssumeRolePolicyDocument=TRUST, Description="d", Tags=tags)
    role = made["Role"]
    assert (role["Arn"], role["Path"], role["RoleName"]) == (role_arn("x/y/App"), "/x/y/", "App")
    assert (role["AssumeRolePolicyDocument"], role["MaxSessionDuration"]) == (json.loads(TRUST), 3600)
    assert (role["RoleId"][:4], len(role["RoleId"]), role["Tags"]) == ("AROA", 21, tags)
    site.server.restart()
    assert site.server.client("iam", region="eu-west-1").get_role(RoleName="app")["Role"] == role

    iam.update_role(RoleName="App", MaxSessionDuration=7200)
    iam.update_role_description(RoleName="App", Description="e")
    iam.update_assume_role_policy(RoleName="App", PolicyDocument=trusting("events"))
    iam.tag_role(RoleName="App", Tags=[{"Key": "tier", "Value": "1"}])
    iam.untag_role(RoleName="App", TagKeys=["team"])
    assert iam.get_role(RoleName="App")["Role"] == role | {
        "MaxSessionDuration": 7200,
        "Description": "e",
        "AssumeRolePolicyDocument": json.loads(trusting("events")),
        "Tags": [{"Key": "tier", "Value": "1"}],
    }
    assert iam.list_role_tags(RoleName="App")["Tags"] == [{"Key": "tier", "Value": "1"}]


def test_roles_are_listed_by_account_and_path_in_pages(site):
    for name, path in [("a", "/x/"), ("b", "/"), ("c", "/x/y/")]:
        site.iam.create_role(RoleName=name, Path=path, AssumeRolePolicyDocument=TRUST)
    pages = site.iam.get_paginator("list_roles").paginate(PathPrefix="/x/", PaginationConfig={"PageSize": 1})
    assert [[role["RoleName"] for role in page["Roles"]] for page in pages] == [["a"], ["c"]]
    assert site.client("iam", OTHER).list_roles()["Roles"] == []


def test_a_role_is_deleted_once_it_has_no_policies(site):
    iam, name = site.iam, {"RoleName": "r"}
    iam.create_role(**name, AssumeRolePolicyDocument=TRUST)
    iam.put_role_policy(**name, PolicyName="send", PolicyDocument=SEND)
    assert iam.get_role_policy(**name, PolicyName="send")["PolicyDocument"] == json.loads(SEND)
    assert iam.list_role_policies(**name)["PolicyNames"] == ["send"]
    assert refusal(iam.delete_role, **name).startswith("DeleteConflict")
    iam.delete_role_policy(**name, PolicyName="send")

    attachment = {"PolicyName": "AmazonS3FullAccess", "PolicyArn": AWS + "AmazonS3FullAccess"}
    iam.attach_role_policy(**name, PolicyArn=attachment["PolicyArn"])
    assert iam.list_attached_role_policies(**name)["AttachedPolicies"] == [attachment]
    assert refusal(iam.delete_role, **name).startswith("DeleteConflict")
    iam.detach_role_policy(**name, PolicyArn=attachment["PolicyArn"])

    assert iam.list_instance_profiles_for_role(**name)["InstanceProfiles"] == []
    iam.delete_role(**name)
    assert refusal(iam.get_role, **name).startswith("NoSuchEntity")


def test_a_managed_policy_keeps_five_versions(site):
    iam = site.iam
    policy = iam.create_policy(PolicyName="p", Path="/x/", PolicyDocument=SEND, Description="d")["Policy"]
    assert (policy["Arn"], policy["DefaultVersionId"]) == (f"arn:aws:iam::{ACCOUNT}:policy/x/p", "v1")
    it, wider = {"PolicyArn": policy["Arn"]}, document(allow("sqs:*"))
    for is_default in (True, False, False, False):
        iam.create_policy_version(**it, PolicyDocument=wider, SetAsDefault=is_default)
    assert refusal(iam.create_policy_version, **it, PolicyDocument=wider).startswith("LimitExceeded")
    versions = iam.list_policy_versions(**it)["Versions"]
    assert [version["VersionId"] for version in versions] == ["v5", "v4", "v3", "v2", "v1"]
    assert [version["VersionId"] for version in versions if version["IsDefaultVersion"]] == ["v2"]
    assert iam.get_policy_version(**it, VersionId="v1")["PolicyVersion"]["Document"] == json.loads(SEND)

    assert refusal(iam.delete_policy_version, **it, VersionId="v2").startswith("DeleteConflict")
    assert refusal(iam.delete_policy, **it).startswith("DeleteConflict")
    iam.set_default_policy_version(**it, VersionId="v1")
    for version in versions[:-1]:
        iam.delete_policy_version(**it, VersionId=version["VersionId"])
    iam.delete_policy(**it)
    assert refusal(iam.get_policy, **it).startswith("NoSuchEntity")


def test_a_managed_policy_knows_its_roles_and_tags(site):
    iam, tags = site.iam, [{"Key": "k", "Value": "v"}]
    it = {"PolicyArn": iam.create_policy(PolicyName="p", PolicyDocument=SEND)["Policy"]["Arn"]}
    site.role("r", "pipes")
    iam.attach_role_policy(RoleName="r", **it)
    assert [role["RoleName"] for role in iam.list_entities_for_policy(**it)["PolicyRoles"]] == ["r"]
    assert [(one["PolicyName"], one["AttachmentCount"]) for one in iam.list_policies(Scope="Local")["Policies"]] == [
        ("p", 1)
    ]
    assert refusal(iam.delete_policy, **it).startswith("DeleteConflict")
    iam.tag_policy(**it, Tags=tags)
    assert iam.list_policy_tags(**it)["Tags"] == tags
    iam.untag_policy(**it, TagKeys=["k"])
    assert iam.get_policy(**it)["Policy"]["Tags"] == []
    assert refusal(site.client("iam", OTHER).get_policy, **it).startswith("NoSuchEntity")


def test_bad_input_gets_iams_errors(site):
    iam, role = site.iam, {"RoleName": "r"}
    site.role("r", "pipes")
    create = {"RoleName": "new", "AssumeRolePolicyDocument": TRUST}
    large = document(allow("sqs:*", "x" * 11000))
    for code, call, members in [
        ("EntityAlreadyExists", iam.create_role, create | {"RoleName": "R"}),
        ("EntityAlreadyExists", iam.create_role, create | {"RoleName": "queuebridge-functions"}),
        ("ValidationError", iam.create_role, create | {"RoleName": "a/b"}),
        ("MalformedPolicyDocument", iam.create_role, create | {"AssumeRolePolicyDocument": "{"}),
        ("InvalidInput", iam.create_role, create | {"PermissionsBoundary": AWS + "AdministratorAccess"}),
        ("MalformedPolicyDocument", iam.put_role_policy, role | {"PolicyName": "p", "PolicyDocument": TRUST}),
        ("LimitExceeded", iam.put_role_policy, role | {"PolicyName": "p", "PolicyDocument": large}),
        ("NoSuchEntity", iam.get_role_policy, role | {"PolicyName": "p"}),
        ("NoSuchEntity", iam.attach_role_policy, role | {"PolicyArn": f"arn:aws:iam::{ACCOUNT}:policy/none"}),
        ("InvalidInput", iam.attach_role_policy, role | {"PolicyArn": "x" * 30}),
        ("AccessDenied", iam.delete_policy, {"PolicyArn": AWS + "AmazonSQSFullAccess"}),
        ("InvalidInput", iam.list_roles, {"Marker": "?"}),
        ("UnsupportedOperation", iam.create_user, {"UserName": "u"}),
    ]:
        assert refusal(call, **members).startswith(f"{code}:"), members
