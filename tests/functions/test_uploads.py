"""CreateFunction and its companions."""

import base64
import hashlib
import json
import random
import re
import stat

import pytest
from botocore.exceptions import ClientError

from harness import ACCOUNT, postgres, wait_until
from harness.functions import ROLE, UPLOADS, function_arn, invoke, upload, zip_of

QUEUE = f"arn:aws:sqs:us-east-1:{ACCOUNT}:dead"


def returning(value):
    return f"import os\ndef handler(event, context): return {value}"


def members(response):
    return {name: value for name, value in response.items() if name != "ResponseMetadata"}


def test_uploads_are_refused_until_switched_on_and_stop_when_switched_off(start_server):
    server = start_server(config="")
    functions = server.client("lambda")
    with pytest.raises(ClientError, match="AccessDenied.*server's own user.*allow_function_uploads"):
        upload(functions, "f", returning(1))
    (server.folder / "config.toml").write_text(UPLOADS)
    server.restart()
    upload(functions, "f", returning(1))
    (server.folder / "config.toml").write_text("")
    server.restart()
    with pytest.raises(ClientError, match="allow_function_uploads"):
        invoke(functions, "f")
    with pytest.raises(ClientError, match="allow_function_uploads"):
        functions.update_function_code(FunctionName="f", ZipFile=zip_of({"app.py": ""}))
    functions.delete_function(FunctionName="f")


def test_a_new_function_has_the_defaults_of_aws(functions):
    code = zip_of({"app.py": returning(1)})
    settings = {"FunctionName": "f", "Runtime": "python3.13", "Handler": "app.handler", "Role": ROLE}
    created = members(functions.create_function(Code={"ZipFile": code}, **settings))
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}\+0000", created["LastModified"])
    assert created == settings | {
        "FunctionArn": function_arn("f"),
        "CodeSize": len(code),
        "CodeSha256": base64.b64encode(hashlib.sha256(code).digest()).decode(),
        "Description": "",
        "Timeout": 3,
        "MemorySize": 128,
        "Version": "$LATEST",
        "State": "Active",
        "LastUpdateStatus": "Successful",
        "PackageType": "Zip",
        "Architectures": ["x86_64"],
        "EphemeralStorage": {"Size": 512},
        "TracingConfig": {"Mode": "PassThrough"},
        "SnapStart": {"ApplyOn": "None", "OptimizationStatus": "Off"},
        "LoggingConfig": {"LogFormat": "Text", "LogGroup": "/aws/lambda/f"},
        "LastModified": created["LastModified"],
        "RevisionId": created["RevisionId"],
    }
    functions.get_waiter("function_active_v2").wait(FunctionName="f")
    assert functions.get_function(FunctionName="f")["Configuration"] == created
    assert functions.list_functions()["Functions"] == [created]
    latest = created | {"FunctionArn": function_arn("f:$LATEST")}
    assert functions.list_versions_by_function(FunctionName="f")["Versions"] == [latest]
    assert members(functions.get_function_configuration(FunctionName="f", Qualifier="$LATEST")) == latest
    assert not functions.get_function_code_signing_config(FunctionName="f").get("CodeSigningConfigArn")

    with pytest.raises(functions.exceptions.ResourceConflictException):
        upload(functions, "f", "")
    with pytest.raises(ClientError, match="cannot be deleted without deleting the function"):
        functions.delete_function(FunctionName="f", Qualifier="$LATEST")
    functions.delete_function(FunctionName="f")
    with pytest.raises(functions.exceptions.ResourceNotFoundException):
        functions.get_function(FunctionName="f")


def test_an_update_changes_only_what_it_names(functions):
    settings = {
        "Description": "kept",
        "MemorySize": 1024,
        "Architectures": ["arm64"],
        "EphemeralStorage": {"Size": 1000},
        "TracingConfig": {"Mode": "Active"},
        "VpcConfig": {"SubnetIds": ["subnet-1"], "SecurityGroupIds": ["sg-1"]},
        "LoggingConfig": {"LogFormat": "JSON", "LogGroup": "mine", "SystemLogLevel": "WARN"},
        "DeadLetterConfig": {"TargetArn": QUEUE},
        "Environment": {"Variables": {"COLOUR": "red"}},
    }
    created = upload(functions, "f", returning("[os.environ['COLOUR'], context.memory_limit_in_mb]"), **settings)
    assert settings.items() <= created.items()
    assert invoke(functions, "f") == ["red", "1024"]

    blue = {"Environment": {"Variables": {"COLOUR": "blue"}}}
    updated = functions.update_function_configuration(FunctionName="f", RevisionId=created["RevisionId"], **blue)
    assert (settings | blue).items() <= updated.items()
    assert invoke(functions, "f") == ["blue", "1024"]
    with pytest.raises(functions.exceptions.PreconditionFailedException):
        functions.update_function_configuration(FunctionName="f", RevisionId=created["RevisionId"], Timeout=1)
    nothing = {"DeadLetterConfig": {"TargetArn": ""}, "Environment": {}, "Layers": [], "KMSKeyArn": ""}
    assert not nothing.keys() & functions.update_function_configuration(FunctionName="f", **nothing).keys()


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"Layers": [f"arn:aws:lambda:us-east-1:{ACCOUNT}:layer:l:1"]}, "not support layers"),
        ({"PackageType": "Image", "Code": {"ImageUri": "image"}}, "not support container images"),
        ({"Code": {"S3Bucket": "bucket", "S3Key": "key"}}, "not support code in S3"),
        ({"Publish": True}, "not support published versions"),
        ({"SnapStart": {"ApplyOn": "PublishedVersions"}}, "not support SnapStart"),
        ({"KMSKeyArn": f"arn:aws:kms:us-east-1:{ACCOUNT}:key/k"}, "not support KMS keys"),
        ({"Runtime": "java21"}, "not support the runtime java21"),
        ({"Timeout": 1801}, "at most 1800"),
        ({"Environment": {"Variables": {"AWS_REGION": "x"}}}, "reserved keys: AWS_REGION"),
        ({"Environment": {"Variables": {"BIG": "x" * 4096}}}, "4KB limit"),
        ({"Environment": {"Variables": {"NULL": "\0"}}}, "null character"),
        ({"DeadLetterConfig": {"TargetArn": f"{QUEUE}.fifo"}}, "a standard queue or topic"),
        ({"DeadLetterConfig": {"TargetArn": QUEUE.replace("sqs", "sns")}}, "unless a remote serves it"),
        ({"Code": {}}, "provide a source"),
        ({"Code": {"ZipFile": b"not a zip"}}, "Could not unzip"),
        ({"Code": {"ZipFile": zip_of({"../escaped": ""})}}, "outside the code's folder"),
    ],
)
def test_what_cannot_be_honoured_is_refused(functions, settings, complaint):
    with pytest.raises(functions.exceptions.InvalidParameterValueException, match=complaint):
        upload(functions, "f", "", **settings)
    assert functions.list_functions()["Functions"] == []


def test_a_zip_cannot_unpack_past_the_limit(functions):
    with pytest.raises(ClientError, match="Unzipped size must be smaller than 262144000 bytes"):
        upload(functions, "f", "", Code={"ZipFile": zip_of({"zeros": bytes(262_144_000)})})


def test_an_accounts_code_has_a_quota(start_server):
    size = len(zip_of({"app.py": returning(1)}))
    server = start_server(config=f"{UPLOADS}[limits]\nfunction_code_bytes = {2 * size}")
    functions = server.client("lambda")
    for name in "ab":
        upload(functions, name, returning(1))
    with pytest.raises(functions.exceptions.CodeStorageExceededException):
        upload(functions, "c", returning(1))
    with pytest.raises(functions.exceptions.CodeStorageExceededException):
        functions.update_function_code(FunctionName="a", ZipFile=zip_of({"app.py": returning(1), "more": ""}))
    functions.update_function_code(FunctionName="a", ZipFile=zip_of({"app.py": returning(1)}))
    functions.delete_function(FunctionName="b")
    upload(functions, "c", returning(1))


def test_code_and_settings_survive_a_crash(start_durable_server):
    server = start_durable_server(config=UPLOADS)
    functions = server.client("lambda")
    data = random.Random(1).randbytes(3_500_000)
    digest = returning("__import__('hashlib').sha256(open('data', 'rb').read()).hexdigest()")
    upload(functions, "f", returning("'old'"), Tags={"a": "b"})
    assert invoke(functions, "f") == "old"
    functions.update_function_code(FunctionName="f", ZipFile=zip_of({"app.py": digest, "data": data}))
    functions.update_function_code(FunctionName="f", ZipFile=zip_of({"app.py": ""}), DryRun=True)
    functions.add_permission(FunctionName="f", StatementId="s", Action="lambda:*", Principal="*")
    reads = [functions.get_function, functions.get_policy]
    before = [members(read(FunctionName="f")) for read in reads]
    server.restart()
    assert [members(read(FunctionName="f")) for read in reads] == before
    assert invoke(functions, "f") == hashlib.sha256(data).hexdigest()


def test_replaced_and_deleted_code_leaves_the_store(start_server, new_database):
    server = start_server(config=UPLOADS, store=new_database())
    functions = server.client("lambda")

    def stored_megabytes():
        return int(postgres.query(server.store, "SELECT sum(length(value)) / 1000000 FROM queuebridge_records"))

    upload(functions, "f", "", Code={"ZipFile": zip_of({"data": random.randbytes(3_000_000)})})
    assert stored_megabytes() == 3
    functions.update_function_code(FunctionName="f", ZipFile=zip_of({"data": random.randbytes(2_000_000)}))
    assert stored_megabytes() == 2
    functions.delete_function(FunctionName="f")
    assert stored_megabytes() == 0


def test_unpacked_code_is_private_and_cleaned_up(start_server, tmp_path):
    (temporary := tmp_path / "tmp").mkdir()
    server = start_server(config=UPLOADS, env={"TMPDIR": str(temporary)})
    functions = server.client("lambda")
    replace = {"FunctionName": "f", "ZipFile": zip_of({"app.py": returning(2)})}
    upload(functions, "kept", returning(0))
    upload(functions, "f", returning(1))
    for name, end in [
        ("f", lambda: functions.update_function_code(**replace)),
        ("f", lambda: functions.delete_function(FunctionName="f")),
        ("kept", server.kill),
    ]:
        wait_until(lambda: not any(temporary.iterdir()), "no code to be unpacked")
        invoke(functions, name)
        [folder] = temporary.iterdir()
        assert stat.S_IMODE(folder.stat().st_mode) == 0o700
        end()
    wait_until(lambda: not any(temporary.iterdir()), "no code to be unpacked")


def test_tags_and_permissions_leave_processes_warm(functions):
    upload(functions, "f", returning("os.getpid()"), Tags={"a": "1", "b": "2"})
    pid, arn = invoke(functions, "f"), function_arn("f")
    functions.tag_resource(Resource=arn, Tags={"b": "3", "c": "4"})
    functions.untag_resource(Resource=arn, TagKeys=["a", "unknown"])
    assert functions.list_tags(Resource=arn)["Tags"] == {"b": "3", "c": "4"}
    assert functions.get_function(FunctionName="f")["Tags"] == {"b": "3", "c": "4"}
    with pytest.raises(ClientError, match="aliases and versions are not supported"):
        functions.list_tags(Resource=f"{arn}:$LATEST")
    functions.add_permission(FunctionName="f", StatementId="s", Action="lambda:*", Principal="*")
    assert invoke(functions, "f") == pid


def test_permissions_build_a_policy(functions):
    upload(functions, "f", "")
    rule = f"arn:aws:events:us-east-1:{ACCOUNT}:rule/r"
    grant = {"FunctionName": "f", "StatementId": "rule", "Action": "lambda:InvokeFunction"}
    added = functions.add_permission(Principal="events.amazonaws.com", SourceArn=rule, SourceAccount=ACCOUNT, **grant)
    statement = {
        "Sid": "rule",
        "Effect": "Allow",
        "Principal": {"Service": "events.amazonaws.com"},
        "Action": "lambda:InvokeFunction",
        "Resource": function_arn("f"),
        "Condition": {"ArnLike": {"AWS:SourceArn": rule}, "StringEquals": {"AWS:SourceAccount": ACCOUNT}},
    }
    assert json.loads(added["Statement"]) == statement
    policy = json.loads(functions.get_policy(FunctionName="f")["Policy"])
    assert policy == {"Version": "2012-10-17", "Id": "default", "Statement": [statement]}
    with pytest.raises(functions.exceptions.ResourceConflictException):
        functions.add_permission(Principal="*", **grant)
    with pytest.raises(ClientError, match="principal was invalid"):
        functions.add_permission(Principal="somebody", **grant | {"StatementId": "other"})
    with pytest.raises(functions.exceptions.PolicyLengthExceededException):
        for number in range(3):
            functions.add_permission(Principal="*", SourceArn=rule + "x" * 9000, **grant | {"StatementId": f"{number}"})
    for sid in ["0", "rule", "1"]:
        functions.remove_permission(FunctionName="f", StatementId=sid)
        with pytest.raises(functions.exceptions.ResourceNotFoundException):
            functions.remove_permission(FunctionName="f", StatementId=sid)
    with pytest.raises(functions.exceptions.ResourceNotFoundException):
        functions.get_policy(FunctionName="f")


def test_put_replaces_the_event_invoke_config_and_update_merges(functions):
    upload(functions, "f", "")
    failure = {"OnFailure": {"Destination": QUEUE}}
    functions.put_function_event_invoke_config(FunctionName="f", MaximumEventAgeInSeconds=60)
    functions.put_function_event_invoke_config(FunctionName="f", DestinationConfig=failure)
    functions.update_function_event_invoke_config(FunctionName="f", MaximumRetryAttempts=1)
    config = members(functions.get_function_event_invoke_config(FunctionName="f"))
    assert config == {
        "FunctionArn": function_arn("f:$LATEST"),
        "LastModified": config["LastModified"],
        "MaximumRetryAttempts": 1,
        "DestinationConfig": failure | {"OnSuccess": {}},
    }
    assert functions.list_function_event_invoke_configs(FunctionName="f")["FunctionEventInvokeConfigs"] == [config]
    with pytest.raises(ClientError, match="destination for itself"):
        itself = {"OnSuccess": {"Destination": function_arn("f")}}
        functions.put_function_event_invoke_config(FunctionName="f", DestinationConfig=itself)
    functions.delete_function_event_invoke_config(FunctionName="f")
    with pytest.raises(ClientError, match="doesn't have an EventInvokeConfig"):
        functions.get_function_event_invoke_config(FunctionName="f")
