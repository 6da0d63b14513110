"""Whose a stack is, and whose its resources are: among keys, among stacks, and among a cluster's nodes."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

from stacks_support import Stack, queue, queue_names, resource, steps

from harness import ACCOUNT, BINARY, create_queue, queue_arn


def test_a_record_passes_between_keys_only_on_request(start_server, tmp_path):
    def key(name, *actions):
        policy = {"Statement": {"Effect": "Allow", "Action": ["sqs:*", *actions], "Resource": "*"}}
        limit = f"policy = '{json.dumps(policy)}'" if actions else ""
        return f"[[keys]]\nid = '{name}'\nsecret = 'test'\n{limit}\n"

    server = start_server(config=key("full") + key("ci", "queuebridge:ApplyStack") + key("next", "queuebridge:*"))

    def stack(key, name):
        return Stack(server, tmp_path, name, env={"AWS_ACCESS_KEY_ID": key})

    stack("full", "theirs").apply({"Q": queue("theirs")})
    for flags in [], ["--dry-run"]:
        assert "kept by the keys that have no policy" in stack("ci", "theirs").destroy(*flags, fails=True)["error"]
    assert "perform: queuebridge:TakeOverStack" in stack("ci", "theirs").destroy("--take-over", fails=True)["error"]

    stack("ci", "own").apply({"Q": queue("theirs"), "Own": queue("own")}, "--adopt")
    assert stack("full", "theirs").apply()["plan"] == []
    assert f"kept by arn:aws:iam::{ACCOUNT}:user/ci" in stack("full", "own").destroy(fails=True)["error"]
    assert len(stack("full", "own").destroy("--dry-run", "--take-over")["plan"]) == 2
    assert stack("ci", "own").apply()["plan"] == []
    stack("next", "own").apply(None, "--take-over")
    assert "user/next" in stack("ci", "own").apply(fails=True)["error"]


def test_what_one_stack_adopts_the_other_no_longer_deletes(server, stack, tmp_path):
    stack.apply({"Q": queue("q"), "Left": queue("left")})
    moved = Stack(server, tmp_path, "moved")
    moved.apply({"Q": queue("q")}, "--adopt")
    assert steps(stack.destroy()) == ["delete queue left"]
    assert steps(moved.destroy()) == ["delete queue q"]


def test_what_cannot_be_set_to_the_template_is_not_adopted(server, stack):
    old, new, target = (queue_arn(server.sqs, create_queue(server.sqs, name)) for name in ("old", "new", "target"))
    pipe = {"Name": "p", "Target": target, "RoleArn": f"arn:aws:iam::{ACCOUNT}:role/r"}
    server.pipes.create_pipe(Source=old, **pipe)
    report = stack.apply({"P": resource("Pipes::Pipe", Source=new, **pipe)}, "--adopt", fails=True)
    assert "the pipe p cannot change its Source" in report["error"]
    assert steps(stack.apply({"P": resource("Pipes::Pipe", Source=old, **pipe)}, "--adopt")) == ["adopt pipe p"]


def test_a_queue_that_a_killed_run_never_created_is_not_deleted(start_server, tmp_path):
    server = start_server("--test-clock")
    stack = Stack(server, tmp_path)
    server.sqs.delete_queue(QueueUrl=create_queue(server.sqs, "q"))
    stack.write({"Q": queue("q")})
    with subprocess.Popen(stack.command(), env=stack.env, stderr=subprocess.PIPE, text=True) as waiting:
        line = waiting.stderr.readline()
        waiting.kill()
    assert "Waiting for a deleted queue's name" in line
    server.advance(61)
    create_queue(server.sqs, "q")
    assert steps(stack.destroy("--delete-messages")) == ["keep queue q"]
    assert queue_names(server.sqs) == ["q"]


def test_a_queue_whose_tags_were_refused_is_still_the_stacks(stack):
    assert steps(stack.apply({"Q": queue("q", Tags={"k" * 200: "v"})}, fails=True)) == ["create queue q"]
    assert steps(stack.destroy()) == ["delete queue q"]


def test_nodes_that_start_together_with_the_same_templates_all_become_healthy(start_server, new_database, tmp_path):
    url, export = new_database(), {"Value": {"Ref": "Q0"}, "Export": {"Name": "url"}}
    base = {"Resources": {f"Q{number}": queue(f"q{number}") for number in range(8)}, "Outputs": {"Url": export}}
    user = {"Resources": {"Q": queue("user")}, "Outputs": {"Imported": {"Value": {"Fn::ImportValue": "url"}}}}

    def start(number):
        flags = []
        for name, template in ("base", base), ("user", user):
            file = tmp_path / f"{name}-{number}.json"
            file.write_text(json.dumps(template))
            flags += ["--apply", f"{name}={file}"]
        return start_server(*flags, store=url)

    with ThreadPoolExecutor(3) as pool:
        nodes = list(pool.map(start, range(3)))
    nodes.append(start(3))
    assert sum(node.log.count("+ create") for node in nodes) == len(queue_names(nodes[0].sqs)) == 9
    assert all(f"Imported = {node.url}/{ACCOUNT}/q0" in node.log for node in nodes)


def test_two_templates_cannot_share_a_stack_at_start(stack):
    stack.write({"Q": queue("q")})
    flags = ["--apply", f"app={stack.file}"] * 2
    result = stack.run([BINARY, "serve", "--listen", "127.0.0.1:0", "--store", "memory", *flags])
    assert "names the stack app twice" in result.stderr
