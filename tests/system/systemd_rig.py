"""A machine whose first process is a real systemd, with an sshd on its own loopback.

Its root is an overlay of this machine's, whose changes stay in memory. It has its own process
ids, network and control group, and cannot write to /sys or /proc/sys. Making it needs root.
"""

import contextlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from rig import KFLEET, RELEASE, ROOT, children, records_of, until
from sshd_rig import make_key

LIFETIME_S = 900  # in case the tests are killed
BOOT = """
mount -t tmpfs layers "$0"; cd "$0"; mkdir upper work root
mount -t overlay root -o lowerdir=/,upperdir=upper,workdir=work root; cd root
mount -t proc proc proc; mount --bind -o ro proc/sys proc/sys
mount -t sysfs -o ro sys sys; mount -t cgroup2 cgroup sys/fs/cgroup
for each in dev run tmp home opt srv var/log; do mount -t tmpfs -o mode=755 empty $each; done
cp -a /dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty dev
mkdir dev/pts; mount -t devpts -o newinstance pts dev/pts; ln -s pts/ptmx dev/ptmx
mkdir -m 1777 run/lock dev/shm; chmod 1777 tmp
rm -rf ./usr/lib/systemd/system/*.wants ./usr/lib/systemd/system-generators ./etc/systemd/system
cp -r "$1"/. .
pivot_root . srv; umount -l /srv; cd /
: >/etc/machine-id; ip link set lo up
exec setpriv --bounding-set -sys_module,-sys_time,-sys_boot,-sys_rawio,-mknod,-syslog \
    env -i container=test /lib/systemd/systemd --unit=test.target
"""
FILES = {
    "etc/systemd/system/test.target": "[Unit]\nWants=multi-user.target test-sshd.service "
    "systemd-journald.service\n",
    "etc/systemd/system/test-sshd.service": "[Service]\nType=notify\nRuntimeDirectory=sshd\n"
    "ExecStart=/usr/sbin/sshd -D -f /etc/test/sshd_config\n",
    # There is no logind to do this.
    "etc/systemd/system/user@.service.d/test.conf": "[Service]\nPAMName=\n"
    "RuntimeDirectory=user/%i\nEnvironment=XDG_RUNTIME_DIR=/run/user/%i\n",
    "etc/systemd/system/user-runtime-dir@.service": "[Service]\nType=oneshot\n"
    "RemainAfterExit=yes\nExecStart=/bin/true\n",
    "etc/test/sshd_config": "ListenAddress 127.0.0.1\nHostKey /etc/test/host_key\n"
    "AuthorizedKeysFile /etc/test/key.pub\nUsePAM no\nStrictModes no\n",
    "etc/test/ssh_config": "HostName 127.0.0.1\nIdentityFile /etc/test/key\n"
    "UserKnownHostsFile /etc/test/known_hosts\n",
    "etc/hostname": "machine\n",
    "etc/hosts": "127.0.0.1 localhost machine\n",
}


def own_cgroup():
    mounts = (line.split() for line in Path("/proc/mounts").read_text().splitlines())
    root = next(fields[1] for fields in mounts if fields[2] == "cgroup2")
    return Path(root + Path("/proc/self/cgroup").read_text().partition("0::")[2].strip())


class Machine:
    """It has kfleet installed as the package would. Commands use the build with sanitizers."""

    def __init__(self, folder):
        files, layers = folder / "files", folder / "layers"
        layers.mkdir()
        self._lay_out(files)
        self.cgroup = Path(tempfile.mkdtemp(prefix="kfleet-test-", dir=own_cgroup()))
        self.cgroup.chmod(0o755)
        enter = ["sh", "-ec", 'echo $$ >"$0/cgroup.procs"; exec "$@"', self.cgroup]
        spaces = ["--mount", "--pid", "--net", "--uts", "--ipc", "--cgroup"]
        self.holder = subprocess.Popen(
            ["timeout", "-sKILL", str(LIFETIME_S), *enter, "unshare", *spaces, "--kill-child"]
            + ["sh", "-ec", "PATH=$PATH:/usr/sbin:/sbin" + BOOT, layers, files],
            stdin=subprocess.DEVNULL,
        )
        self.pid = None

    def _lay_out(self, files):
        copies = {
            "usr/bin/kfleet": RELEASE,
            "usr/bin/kfleet-checked": KFLEET,
            "usr/lib/sysusers.d/kfleet.conf": ROOT / "systemd/kfleet.sysusers",
            **{f"usr/lib/systemd/system/{p.name}": p for p in ROOT.glob("systemd/*.service")},
        }
        for name in (*FILES, *copies):
            (files / name).parent.mkdir(parents=True, exist_ok=True)
        for name, text in FILES.items():
            (files / name).write_text(text)
        for name, source in copies.items():
            shutil.copy(source, files / name)
        make_key(files / "etc/test/key")
        known = make_key(files / "etc/test/host_key")
        (files / "etc/test/known_hosts").write_text(f"127.0.0.1 {known}\n")

    def _first_process(self):
        assert self.holder.poll() is None, "systemd did not start; this needs root"
        with contextlib.suppress(FileNotFoundError):
            return (self.cgroup / "init.scope/cgroup.procs").read_text().split()[-1:]

    def boot(self):
        until(self._first_process, "systemd")
        (unshare,) = children(self.holder.pid)
        (self.pid,) = children(unshare)
        until(lambda: self.run("systemctl is-active test-sshd").returncode == 0, "sshd")

    def run(self, script, stdin=""):
        return subprocess.run(
            ["nsenter", f"-t{self.pid}", "--all", "sh", "-ec", script],
            input=stdin,
            capture_output=True,
            text=True,
            timeout=180,
            env={
                "PATH": "/usr/sbin:/usr/bin:/sbin:/bin",
                "KFLEET_CONFIG": "/etc/kfleet/admin.yaml",
            },
        )

    def sh(self, script, stdin="", status=0):
        done = self.run(script, stdin)
        assert done.returncode == status, f"{script}\n{done.stdout}{done.stderr}{self.journal()}"
        return done.stdout.strip()

    def journal(self):
        return self.run("journalctl -n 30").stdout

    def json(self, command, words="", **how):
        return records_of(self.sh(f"kfleet-checked {command} --json {words}", **how))

    def close(self):
        (self.cgroup / "cgroup.kill").write_text("1")
        self.holder.wait()
        until(lambda: "populated 0" in (self.cgroup / "cgroup.events").read_text(), "its end")
        for folder, _, _ in os.walk(self.cgroup, topdown=False):
            os.rmdir(folder)
