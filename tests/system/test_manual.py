"""Every example in the README, the manual and --help works; test_guides.py follows the guides.

A page's examples run in order, in a folder of their own. One that no rule below mentions runs as
it is written and must succeed, so a new example is tested without being listed.
"""

import contextlib
import re
import signal
import subprocess

import pytest
import yaml
from manual_pages import (
    GUIDES,
    PAGES,
    Example,
    all_help,
    commands_in,
    examples_in,
    examples_in_help,
    prose_of,
)
from manual_rig import PANDAS, World, furnish, write
from rig import KFLEET, MATMUL, PYTHONS, ROOT, until

HELP = all_help()
COMMAND = re.compile("kfleet (" + "|".join(filter(None, HELP)) + r")(?![\w-])")

# Other programs' commands. Only the files of the repository that they name are checked.
NOT_KFLEET = (
    r"scripts/|tests/|(cmake|python3 -m pytest|pip install|sudo apt|systemctl|podman|kubectl) "
)
# These go to the fleet of stand-in GPUs. The rest run on the CPU. A nightly gate must pass, and a
# shared CPU can really be a third slower from one run to the next.
NEEDS_GPUS = (
    r"H100|B200|MI300X|--gpu |\w:5\b|pytorch=|BATCH|"
    r"profile\b(?! --import \S+(txt|csv))|--ncu|softmax\.py|decode\.yaml|"
    r"--compare-with |baseline set accepted"
)
# Planned with --dry-run and not run: they take minutes, or install a service.
PLANNED_ONLY = r"flex_attention|--suite|suite:|kfleet deploy"
# An example with these is planned as it is written, and run at the smaller size.
SMALLER = {r"\b4096\b": "64", r"\b14336\b": "96", r"\.\.(256|512)\b": "..2"}
# An example that names the left needs the right to have been done, unless its page did it.
OWN_FLEET = ("kfleet init fleet", "kfleet coordinator --config fleet/fleet.yaml")
ENROL = "kfleet enrol h100-01 --role agent -o h100-01.yaml --config fleet/admin.yaml"
CANDIDATE = "kfleet trace 'A.relu()' --shape A=1024 --dtype float32 --name candidate"
NEEDS = {
    r"fleet/admin\.yaml": OWN_FLEET,
    "agent --config h100-01|revoke h100-01": (*OWN_FLEET, ENROL),
    "restore fleet.backup": ("kfleet backup fleet.backup",),
    "cache import results": ("kfleet cache export results.kfleet",),
    "lookup 'A @ B'.*1024": (HELP[""].splitlines()[-1].strip(),),
    "baseline set release": (CANDIDATE,),
    "baseline remove release": (CANDIDATE, "kfleet baseline set release candidate"),
    "kfleet logs 1": ("kfleet run -- true",),
}
BATCH_ID = r"(?:(?<=batch[ =])|(?<=retry )|(?<=wait ))[0-9a-f]{4,}\b"


def smaller(text):
    for pattern, size in SMALLER.items():
        text = re.sub(pattern, size, text)
    return text


def with_flags(line, flags):
    return COMMAND.sub(rf"\g<0> {flags}", line, count=1)


class Reader:
    """Someone who types in one page's examples."""

    def __init__(self, world, folder):
        self.world, self.folder = world, folder
        self.env = {name: str(value) for name, value in world.machine.env.items()}
        self.done, self.daemons = set(), []
        furnish(folder)
        write(folder / "etc/kfleet/fleet.yaml", world.inventory(state=str(folder / "var")))

    def close(self):
        while self.daemons:
            daemon = self.daemons.pop()
            daemon.send_signal(signal.SIGTERM)
            daemon.wait(60)

    def follow(self, example):
        print("---", example.text)  # pytest shows it if the page fails
        handler = getattr(self, f"follow_{example.language}", None)
        assert handler, f"no test reads blocks of {example.language}"
        handler(example.text)

    def how(self, line, **variables):
        argv = [*self.world.network.prefix, "bash", "-o", "pipefail", "-c", line]
        env = {**self.env, **variables}
        return {"args": argv, "cwd": self.folder, "env": env, "stdin": subprocess.DEVNULL}

    def shell(self, line, **variables):
        how = self.how(line, **variables)
        done = subprocess.run(**how, capture_output=True, text=True, timeout=300)
        judged = re.match("kfleet (compare|check) ", line) and done.stdout  # 1 is a verdict
        assert done.returncode in ((0, 1) if judged else (0,)), (
            f"exit {done.returncode}: {line}\n{done.stdout[-2000:]}{done.stderr}"
        )
        return done.stdout

    def start(self, line):
        is_coordinator = line.startswith("kfleet coordinator")
        if is_coordinator:
            self.close()  # each has the same address
        log = self.folder / "daemon.log"
        log.unlink(missing_ok=True)
        with log.open("w") as file:
            how = self.how("exec " + line.rstrip("& "))
            self.daemons.append(subprocess.Popen(**how, stdout=file, stderr=file))
        ready = "listens on" if is_coordinator else "joined target"
        until(lambda: ready in log.read_text() or self.daemons[-1].poll() is not None, line)
        assert self.daemons[-1].poll() is None, log.read_text()

    def localised(self, line):
        """With the test's own hosts, folders and batches in place of the manual's."""
        network = self.world.network
        line = line.replace("bench.example.com", network.address).replace("ubuntu@", "tester@")
        line = re.sub(r"(?<= )/(etc|srv)/", r"\1/", line).replace("~/", "")
        outside = re.search(r"(?<=[ =>])(/(?!dev/stdout)|\.\./)\S*", line)
        assert not outside, f"{outside[0]} is outside the test's folder"
        if re.search(r"--ssh |kfleet deploy", line):
            line = with_flags(line, f"--ssh-config {network.config} --accept-new-host-keys")
        return line

    def prepare(self, line):
        for pattern, steps in NEEDS.items():
            for step in steps if re.search(pattern, line) else ():
                if COMMAND.match(step)[1] not in self.done:
                    if step == OWN_FLEET[0]:
                        write(self.folder / "fleet/fleet.yaml", self.world.inventory())
                    self.follow_sh(step, prepared=True)

    def follow_sh(self, line, subject="", prepared=False):
        """`subject` is the text of block.yaml, if the line runs that."""
        if re.match(NOT_KFLEET, line):
            assert not COMMAND.search(line), "teach LAUNCHER how this runs kfleet"
            for path in re.findall(r"(?<!\S)(?:scripts|tests|configs)/\S+", line):
                assert (ROOT / path).exists(), path
            return
        if not prepared:
            self.prepare(line)
        line = self.localised(line)
        if exported := re.fullmatch(r"export (\w+)=(\S+)", line):
            self.env[exported[1]] = self.shell(f"printf %s {exported[2]}")
            return
        command = COMMAND.search(line)
        assert command, "this is neither a command of kfleet nor one of NOT_KFLEET"
        self.done.add(command[1])
        about = re.sub(BATCH_ID, "BATCH", line) + subject
        if command[1] in ("coordinator", "agent") and "--check" not in line:
            self.start(line)
        elif re.search(PLANNED_ONLY, about):
            self.shell(with_flags(line, "--dry-run"))
        elif re.search(NEEDS_GPUS, about) and "KFLEET_CONFIG" not in self.env:
            self.run_on_gpus(line, command[1], subject)
        else:
            self.run(line, command[1], subject)

    def run_on_gpus(self, line, command, subject):
        lab = self.world.lab
        line = re.sub(BATCH_ID, lambda _: lab.new_batch(), line)
        needs_place = "--on SELECTOR" in HELP[command] and "--fresh" in HELP[command]
        if needs_place and not re.search("--on |targets:", line + subject):
            line = with_flags(line, "--on H100")
        self.run(line, command, subject, KFLEET_CONFIG=lab.env["KFLEET_CONFIG"])

    def run(self, line, command, subject, **variables):
        if smaller(line + subject) != line + subject and "--dry-run" in HELP[command]:
            self.shell(with_flags(line, "--dry-run"), **variables)
        if subject:
            write(self.folder / "block.yaml", smaller(subject))
        self.shell(smaller(line), **variables)

    def follow_yaml(self, text):
        if isinstance(yaml.safe_load(text), list):
            text = "jobs:\n" + text
        keys = set(yaml.safe_load(text))
        path = write(self.folder / "block.yaml", text)
        if "permissions" in keys:
            self.follow_workflow(yaml.safe_load(text))
        elif "jobs" in keys:
            self.follow_sh("kfleet sweep block.yaml", subject=text)
        elif "extends" in keys:
            model = "kfleet model configs/examples/config.json --phase decode --axis seq=64"
            self.shell(f"{model} --template block.yaml")
        elif "devices" in keys:
            self.shell("kfleet trace 'X + 1' --shape X=4", KFLEET_PEAKS=path)
        elif "scrape_configs" in keys:
            write(self.folder / "block.yaml", text.replace("/usr/share/kfleet", "configs"))
            subprocess.run(["promtool", "check", "config", path], check=True)
        else:
            write(self.folder / "block.yaml", self.world.inventory(**yaml.safe_load(text)))
            self.shell("kfleet coordinator --config block.yaml --check")

    def follow_workflow(self, workflow):
        """Runs the kfleet commands of a workflow for GitHub Actions."""
        (job,) = workflow["jobs"].values()
        self.env["RUN"] = "7-1"
        lines = [line for step in job["steps"] for line in commands_in(step.get("run", ""))]
        for line in filter(COMMAND.match, lines):
            self.follow_sh(line)
        assert (self.folder / "comment.md").read_text().startswith("### ")

    def follow_csv(self, text):
        write(self.folder / "block.csv", text)
        points = self.shell("kfleet trace 'X + 1' --shape X=N,K --points block.csv --dry-run")
        assert points.startswith(f"{len(text.splitlines()) - 1} jobs")

    def follow_sql(self, text):
        self.world.machine("trace", *MATMUL)
        store = self.world.machine.home / "cache.db"
        subprocess.run(["sqlite3", "-readonly", "-bail", store, text], check=True)

    def follow_python(self, text):
        # Not by PYTHONPATH, which would give the jobs another environment.
        given = f"import sys\nsys.path += {[str(ROOT / 'python'), *PANDAS]}\n"
        if "model(x)" in text:
            given += "import torch\nmodel, x = torch.nn.Linear(8, 8), torch.ones(2, 8)\n"
        write(self.folder / "block.py", given + text)
        self.shell(f"{PYTHONS[2]} block.py", KFLEET_EXECUTABLE=KFLEET)


@pytest.fixture(scope="module")
def world(tmp_path_factory, nvml):
    with contextlib.closing(World(tmp_path_factory.mktemp("manual"), nvml)) as made:
        yield made


@pytest.fixture
def reader(world, tmp_path):
    with contextlib.closing(Reader(world, tmp_path)) as made:
        yield made


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_of_a_page_work(reader, page):
    for example in examples_in(page.read_text()):
        reader.follow(example)


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("sh", "kfleet trace 'X + 1' --shape X=4096 --rnus 3"),
        ("sh", "kfleet trace 'torch.sofmax(X, 0)' --shape X=4096"),
        ("sh", "kfleet compare H100 --on B200"),
        ("sh", "kfleet deploy --paralel 2"),
        ("sh", "kfleet agent --config absent.yaml"),
        ("sh", "kfleet backup /var/fleet.backup"),
        ("sh", "kfleet trcae X"),
        ("sh", "curl localhost"),
        ("sh", "scripts/absent"),
        ("yaml", "jobs: [{trace: X, shaeps: {X: [4]}}]"),
        ("yaml", "htpp: 127.0.0.1:7471"),
        ("yaml", "devices: [{names: [A], fp33: 1}]"),
        ("sql", "SELECT nothing_here FROM cache;"),
        ("toml", "a = 1"),
    ],
)
def test_a_wrong_example_would_be_noticed(reader, language, text):
    with pytest.raises((AssertionError, subprocess.CalledProcessError)):
        reader.follow(Example(language, text))


@pytest.mark.parametrize("command", HELP)
def test_the_example_in_help_works(reader, command):
    examples = examples_in_help(HELP[command])
    assert any(f"kfleet {command}" in example.text for example in examples)
    for example in examples:
        reader.follow(example)


def test_the_manual_has_an_example_of_every_command():
    examples = (example for page in PAGES for example in examples_in(page.read_text()))
    commands = (COMMAND.search(text) for language, text in examples if language == "sh")
    assert set(HELP) - {command[1] for command in commands if command} == {""}


@pytest.mark.parametrize("page", PAGES + GUIDES, ids=lambda page: page.name)
def test_the_prose_names_only_real_commands_flags_files_and_headings(page):
    prose = prose_of(page)
    for span in re.findall(r"`(kfleet [a-z][^`]*)`", prose):
        command = COMMAND.match(span)
        assert command or span in ("kfleet scope", "kfleet supervise"), span
        for flag in re.findall(r"--\w[\w-]*", span.partition(" -- ")[0]):
            assert f"{flag} " in HELP[command[1]], span
    for path in re.findall(r"`((?:scripts|tests|configs|cli|agent|analysis)/[\w./-]+)[` ]", prose):
        assert (ROOT / path).exists(), path
    for name, anchor in re.findall(r"\]\(([^):#]*)(?:#([^)]+))?\)(?!`)", prose):
        target = page.parent / (name or page.name)
        assert target.exists(), name
        if anchor:
            titles = re.findall(r"^#+ (.*)", prose_of(target).lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).replace(" ", "-") for t in titles], anchor


def test_the_readme_links_every_page():
    readme, *manual = PAGES + GUIDES
    links = [f"({page.relative_to(ROOT)})" for page in manual]
    assert [link for link in links if link not in readme.read_text()] == []
