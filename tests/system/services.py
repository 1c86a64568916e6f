"""Other people's servers, run so that nothing of them is seen outside or outlives the test."""

import os
import secrets
import subprocess
from pathlib import Path

from rig import until

KUBERNETES = os.environ.get(
    "KFLEET_TEST_KUBERNETES", str(Path.home() / ".cache/kfleet/kubernetes/bin")
)
SLURM_CONF = """\
ClusterName=one
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.sock
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
SlurmdParameters=config_overrides
MessageTimeout=60
MinJobAge=3600
ReturnToService=2
GresTypes=gpu
NodeName=n1 NodeHostname=localhost NodeAddr=127.0.0.1 CPUs=4 Gres=gpu:2
PartitionName=main Nodes=n1 Default=YES State=UP
PartitionName=closed Nodes=n1 State=DOWN
"""


class Enclosure:
    """Runs a script's daemons in network, mount and process namespaces that end with a pipe."""

    def __init__(self, folder, script, **variables):
        assert os.geteuid() == 0, "these servers need root"
        self.folder = folder
        self.env = {"PATH": f"/usr/bin:/usr/sbin:/bin:/sbin:{KUBERNETES}", **variables}
        script = f"ip link set lo up\n{{\n{script}\n}} >log 2>&1\necho ready; exec cat"
        self.holder = subprocess.Popen(
            [*"unshare --net --pid --mount-proc --kill-child sh -ec".split(), script],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=folder,
            env=self.env,
        )
        assert self.holder.stdout.readline() == b"ready\n", (folder / "log").read_text()
        self.prefix = ("nsenter", f"-t{self.holder.pid}", "--net")

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        self.holder.communicate()

    def run(self, *argv, check=True):
        how = {"env": self.env, "cwd": self.folder, "timeout": 180}
        done = subprocess.run([*self.prefix, *argv], capture_output=True, text=True, **how)
        assert not check or done.returncode == 0, done.stderr
        return done


class Slurm(Enclosure):
    """One node with four CPUs and two GPUs, which are only device files."""

    def __init__(self, folder):
        (folder / "slurm.conf").write_text(SLURM_CONF.format(folder=folder))
        (folder / "gres.conf").write_text(f"Name=gpu File={folder}/gpu[0-1]\n")
        (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        # getaddrinfo fails where 127.0.0.1 is the only address.
        script = """
            ip addr add 127.0.0.2/8 dev lo
            mount -t tmpfs -o ro none /sys/fs/cgroup
            mkdir state spool; mknod gpu0 c 1 3; mknod gpu1 c 1 3
            (umask 077; head -c 128 /dev/urandom >munge.key)
            munged --force --key-file=$PWD/munge.key --socket=$PWD/munge.sock \\
                --pid-file=$PWD/munged.pid --seed-file=$PWD/munge.seed --log-file=$PWD/munged.log
            slurmctld -D -c &
            slurmd -D -N n1 &"""
        super().__init__(folder, script, SLURM_CONF=str(folder / "slurm.conf"))

    def await_node(self):
        until(lambda: "idle\n" in self.run("sinfo", "-ho", "%t", check=False).stdout, "Slurm")

    def jobs(self, states="all"):
        """Each job's state, by id."""
        lines = self.run("squeue", "-h", "-t", states, "-o", "%i %T").stdout.splitlines()
        return dict(line.split() for line in lines)


class ApiServer(Enclosure):
    """Kubernetes with no node, so that nothing is ever pulled or run."""

    def __init__(self, folder):
        self.token = secrets.token_hex()
        (folder / "tokens").write_text(f"{self.token},admin,1,system:masters\n")
        script = """
            openssl genrsa -out account.key 2048
            etcd --data-dir etcd --listen-client-urls http://127.0.0.1:2379 \\
                --advertise-client-urls http://127.0.0.1:2379 \\
                --listen-peer-urls http://127.0.0.1:2380 &
            kube-apiserver --etcd-servers http://127.0.0.1:2379 --bind-address 127.0.0.1 \\
                --advertise-address 127.0.0.1 --endpoint-reconciler-type none --cert-dir tls \\
                --token-auth-file tokens --authorization-mode RBAC \\
                --service-cluster-ip-range 10.0.0.0/24 --service-account-issuer https://localhost \\
                --service-account-key-file account.key \\
                --service-account-signing-key-file account.key &"""
        super().__init__(folder, script, HOME=str(folder))

    def kubectl(self, *argv, check=True):
        login = ("--certificate-authority", "tls/apiserver.crt", "--token", self.token)
        return self.run("kubectl", "-s", "https://127.0.0.1:6443", *login, *argv, check=check)
