"""The monitor: a small process between the supervisor and one job.

It prepares namespaces, starts the job, and outlives every process that the job makes. It ends the
job when its control socket closes, so nothing survives the supervisor. Monitors are forked from one
small process that runs `serve`, as starting Python for each would cost more than the sandbox.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import ctypes
import marshal
import os
import resource
import select
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

CLONE_NEWNS, CLONE_NEWUSER, CLONE_NEWNET = 0x20000, 0x10000000, 0x40000000
MS_BIND, MS_REC, MS_PRIVATE = 0x1000, 0x4000, 0x40000
AT_FDCWD, AT_EMPTY_PATH, AT_RECURSIVE = -100, 0x1000, 0x8000
# These calls have the same numbers on every architecture, and older C libraries lack them.
SYS_OPEN_TREE, SYS_MOVE_MOUNT, SYS_MOUNT_SETATTR = 428, 429, 442
OPEN_TREE_CLONE, MOVE_MOUNT_F_EMPTY_PATH, MOUNT_ATTR_IDMAP = 1, 4, 0x100000
NS_GET_USERNS = 0xB701
PR_SET_CHILD_SUBREAPER = 36
FD_SIZE = ctypes.sizeof(ctypes.c_int)
STAGE = "/tmp"
STATUS_FD, BLOCK_FD, ARGS_FD = 200, 201, 202  # Where bubblewrap is told to find them.
libc = ctypes.CDLL(None, use_errno=True)


def checked(result: int, call: str) -> int:
    """Return a C call's result, or raise OSError if it failed."""
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{call}: {os.strerror(number)}")
    return result


def write(path: str, text: str) -> None:
    with open(path, "wb", buffering=0) as stream:
        stream.write(text.encode())


def mount(source: str, target: str, kind: str, flags: int = 0, options: str = "") -> None:
    arguments = source.encode(), target.encode(), kind.encode(), ctypes.c_ulong(flags)
    checked(libc.mount(*arguments, options.encode()), f"mount {kind or 'bind'}")


def enter_namespaces() -> None:
    """Enter a private mount namespace, through a user namespace unless we are root."""
    user, group = os.geteuid(), os.getegid()
    checked(libc.unshare(CLONE_NEWNS | (CLONE_NEWUSER if user else 0)), "unshare")
    if user:
        write("/proc/self/setgroups", "deny")
        write("/proc/self/uid_map", f"{user} {user} 1")
        write("/proc/self/gid_map", f"{group} {group} 1")
    mount("none", "/", "", MS_REC | MS_PRIVATE)


def bind_idmapped(source: int, target: str, uid: int) -> None:
    """Bind a mount so that its owner's files appear as `uid`'s, and private ones can be read."""
    ready_reader, ready_writer = os.pipe()
    release_reader, release_writer = os.pipe()
    helper = os.fork()
    if helper == 0:  # It only holds a user namespace open, for its mapping of ids.
        os.close(release_writer)
        libc.unshare(CLONE_NEWUSER)
        os.write(ready_writer, b".")
        os.read(release_reader, 1)
        os._exit(0)
    try:
        os.read(ready_reader, 1)
        owner = os.fstat(source)
        write(f"/proc/{helper}/uid_map", f"{owner.st_uid} {uid} 1")
        write(f"/proc/{helper}/gid_map", f"{owner.st_gid} {uid} 1")
        mapping = os.open(f"/proc/{helper}/ns/user", os.O_RDONLY)
    finally:
        os.close(release_writer)
        os.waitpid(helper, 0)
    flags = AT_EMPTY_PATH | AT_RECURSIVE
    tree = libc.syscall(SYS_OPEN_TREE, source, b"", flags | OPEN_TREE_CLONE | os.O_CLOEXEC)
    checked(tree, "open_tree")
    attributes = (ctypes.c_uint64 * 4)(MOUNT_ATTR_IDMAP, 0, 0, mapping)
    size = ctypes.c_size_t(ctypes.sizeof(attributes))
    checked(libc.syscall(SYS_MOUNT_SETATTR, tree, b"", flags, attributes, size), "mount_setattr")
    destination = AT_FDCWD, target.encode(), MOVE_MOUNT_F_EMPTY_PATH
    checked(libc.syscall(SYS_MOVE_MOUNT, tree, b"", *destination), "move_mount")


def stage_mounts(mounts: "list[tuple[str, list[str]]]", uid: "int | None") -> None:
    """Gather the job's folders at STAGE/0, STAGE/1, …, where the job's user can reach them.

    Naming them by descriptor also keeps the host's paths out of the job's /proc/mounts.
    """
    enter_namespaces()
    opened = [(kind, [os.open(path, os.O_PATH) for path in paths]) for kind, paths in mounts]
    mount("tmpfs", STAGE, "tmpfs", options="mode=755,size=64k")
    for index, (kind, sources) in enumerate(opened):
        target = f"{STAGE}/{index}"
        names = [f"/proc/self/fd/{source}" for source in sources]
        if os.path.isdir(names[0]):
            os.mkdir(target)
        else:
            write(target, "")
        if kind == "overlay":
            options = f"upperdir={names[0]},workdir={names[1]},lowerdir={':'.join(names[2:])}"
            mount("overlay", target, "overlay", options=options + ",userxattr,volatile")
            continue
        try:
            if kind == "read_only_overlay":
                mount("overlay", target, "overlay", options=f"lowerdir={':'.join(names)},userxattr")
                continue
            if kind == "idmapped" and uid is not None:
                bind_idmapped(sources[0], target, uid)
                continue
        except OSError:
            pass  # Not every file system can do these, and a plain bind is just as safe.
        mount(names[0], target, "", MS_BIND | MS_REC)


def become_job(plan: "dict[str, Any]", status: int, block: int) -> None:
    """Join the cgroups, set limits, mount, drop privileges, and execute the job's command."""
    for path in plan["cgroups"]:
        write(path, "0")
    os.setsid()
    os.umask(0o022)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if resource.getrlimit(resource.RLIMIT_FSIZE)[1] == resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_FSIZE, (plan["file_size"], plan["file_size"]))
    for number in (_signal.SIGPIPE, _signal.SIGXFSZ, _signal.SIGINT, _signal.SIGHUP):
        _signal.signal(number, _signal.SIG_DFL)
    if plan["bubblewrap_arguments"]:
        # Passed in a file, they do not show in the sandbox's /proc/1/cmdline.
        os.dup2(os.open(plan["bubblewrap_arguments"], os.O_RDONLY), ARGS_FD)
        os.dup2(status, STATUS_FD)
        os.dup2(block, BLOCK_FD)
    os.chdir(plan["folder"])
    if plan["staged_mounts"]:
        stage_mounts(plan["staged_mounts"], plan["uid"])
    if plan["uid"] is not None:
        os.setgroups([])
        os.setgid(plan["uid"])
        os.setuid(plan["uid"])
    os.execve(plan["command"][0], plan["command"], plan["variables"])


def forward_ports(job_pid: int, ports: "list[int]", control: _socket.socket) -> None:
    """Listen inside the job's network namespace, and hand the sockets to the supervisor."""
    network = os.open(f"/proc/{job_pid}/ns/net", os.O_RDONLY)
    if os.geteuid():
        owner = checked(libc.ioctl(network, NS_GET_USERNS), "NS_GET_USERNS")
        checked(libc.setns(owner, CLONE_NEWUSER), "setns")
    checked(libc.setns(network, CLONE_NEWNET), "setns")
    for port in ports:
        listener = _socket.socket()
        # Loopback may not be up yet, and it is the only interface that there will be.
        listener.bind(("0.0.0.0", port))
        listener.listen(256)
        descriptor = listener.fileno().to_bytes(FD_SIZE, sys.byteorder)
        control.sendmsg([b"\n"], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, descriptor)])
        listener.close()


def children() -> "list[int]":
    """Return the pids of our children, searching /proc on kernels that do not list them."""
    own_pid = os.getpid()
    try:
        with open(f"/proc/{own_pid}/task/{own_pid}/children", "rb") as stream:
            return [int(word) for word in stream.read().split()]
    except OSError:
        pass
    pids = []
    for name in filter(str.isdigit, os.listdir("/proc") if os.path.isdir("/proc") else ()):
        try:
            with open(f"/proc/{name}/stat", "rb") as stream:
                _state, parent, *_ = stream.read().rpartition(b")")[2].split()
        except OSError:
            continue
        if int(parent) == own_pid:
            pids.append(int(name))
    return pids


def end_everything(job: int) -> None:
    """Kill children until there are none. Orphans become our children, so this ends them all."""
    victims = [-job, *children()]
    while True:
        for victim in victims:
            try:  # noqa: SIM105 (contextlib is slow to import)
                os.kill(victim, _signal.SIGKILL)
            except OSError:
                pass
        try:
            os.wait()
        except ChildProcessError:
            return
        victims = children()


def wait_for(job: int, control: _socket.socket, wake: int) -> "int | None":
    """Return the job's exit code, or None when the supervisor asks for the end or has died."""
    while True:
        ended, status = os.waitpid(-1, os.WNOHANG)
        if ended == job:
            code = os.waitstatus_to_exitcode(status)
            return code if code >= 0 else 128 - code  # As a shell reports a signal.
        if not ended:
            if control.fileno() in select.select([control.fileno(), wake], [], [])[0]:
                return None
            os.read(wake, 4096)


def monitor(path: bytes, control: _socket.socket) -> None:
    """Run the job planned in a file, then report its exit code, CPU seconds and any fault."""
    with open(path, "rb") as stream:
        plan = marshal.loads(stream.read())
    os.set_inheritable(control.fileno(), False)
    if sys.platform == "linux":
        libc.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    status_reader, status_writer = os.pipe()  # bubblewrap's reports
    block_reader, block_writer = os.pipe()  # holds bubblewrap until the ports are listening
    fault_reader, fault_writer = os.pipe()  # why the job could not be started
    wake_reader, wake_writer = os.pipe()  # written to when a child ends
    os.set_blocking(wake_writer, False)
    _signal.signal(_signal.SIGCHLD, lambda *_: None)
    _signal.set_wakeup_fd(wake_writer, warn_on_full_buffer=False)
    job = os.fork()
    if job == 0:
        try:
            become_job(plan, status_writer, block_reader)
        except BaseException as error:
            os.write(fault_writer, str(error).encode(errors="replace"))
        os._exit(1)
    os.close(status_writer)
    os.close(fault_writer)
    fault = os.read(fault_reader, 4096).decode(errors="replace")
    code = None
    with open(status_reader, "rb") as statuses:
        try:
            started = statuses.readline() if plan["ports"] else b""
            if started:  # It is JSON, but the json module is slow to import.
                pid = started.partition(b'"child-pid":')[2].replace(b",", b" ").split()[0]
                forward_ports(int(pid), plan["ports"], control)
            os.close(block_writer)
            code = wait_for(job, control, wake_reader)
        except OSError as error:
            fault = fault or f"cannot open the gateway's port: {error}"
        end_everything(job)
        # bubblewrap exits 1 when its own set-up fails, and then reports no exit code.
        if plan["bubblewrap_arguments"] and code == 1 and b"exit-code" not in statuses.read():
            fault = fault or "bubblewrap could not start"
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    try:
        control.sendall(marshal.dumps((code, usage.ru_utime + usage.ru_stime, fault)))
    finally:
        os._exit(0)


def reap(*_: object) -> None:
    """Collect the monitors that have ended."""
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        pass


def serve() -> None:
    """Fork a monitor for each request: a plan's path, with the job's input, output and control."""
    requests = _socket.socket(fileno=int(sys.argv[1]))
    _signal.signal(_signal.SIGCHLD, reap)
    while True:
        path, rights, _, _ = requests.recvmsg(8192, _socket.CMSG_SPACE(3 * FD_SIZE))
        if not rights:
            return reap()
        stdin, stdout, control = memoryview(rights[0][2]).cast("i")
        pid = os.fork()
        if pid == 0:
            _signal.signal(_signal.SIGCHLD, _signal.SIG_DFL)
            requests.close()
            os.setsid()
            for number, descriptor in enumerate((stdin, stdout, stdout)):
                os.dup2(descriptor, number)
            os.close(stdin)
            os.close(stdout)
            return monitor(path, _socket.socket(fileno=control))
        for descriptor in (stdin, stdout, control):
            os.close(descriptor)
        requests.sendall(b"%d" % pid)
