//! Starts a program as several ranks on this machine: by `mpirun` for the CPU, and by hand on one GPU.
//!
//! The fiber trainer's tests use this file too.

use std::{
    env, fs,
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use tempfile::TempDir;

/// Only a job that hangs takes this long. The first one on a GPU tunes its kernels.
const PATIENCE: Duration = Duration::from_secs(480);

/// Gives each rank a file with its process id, one with its output, and one with its exit status.
const WRAPPER: &str = r#"files=$0/${RANK:-$OMPI_COMM_WORLD_RANK}
trap : INT TERM
sh -c 'echo $$ > "$0"; exec "$@"' "$files.pid" "$@" > "$files.log" 2>&1
status=$?
echo $status > "$files.status"
exit $status"#;

/// With recovery, `mpirun` kills no rank when another fails, so each must end by itself.
const MPIRUN_OPTIONS: &str = "--allow-run-as-root --oversubscribe --bind-to none --mca btl self,tcp \
                              --mca btl_tcp_if_include lo --mca oob_tcp_if_include lo \
                              --mca orte_enable_recovery 1";

/// NCCL refuses two ranks on one GPU, unless it takes them for two machines.
const NCCL_ON_ONE_GPU: [(&str, &str); 4] = [
    ("NCCL_NET", "Socket"),
    ("NCCL_P2P_DISABLE", "1"),
    ("NCCL_SHM_DISABLE", "1"),
    ("NCCL_SOCKET_IFNAME", "lo"),
];

pub fn device_name() -> String {
    env::var("VOXFEED_TEST_DEVICE").unwrap_or("cpu".into())
}

pub struct Job {
    children: Vec<Child>,
    files: TempDir,
    ranks: u32,
}

/// How a rank has ended.
#[derive(Debug)]
pub struct Ending {
    /// As the shell gives it, or `None` while the rank runs.
    pub status: Option<u8>,
    pub output: String,
}

impl Job {
    pub fn start(ranks: u32, program: &Command) -> Self {
        let files = TempDir::new().unwrap();
        let spawn = |launcher: &mut Command| {
            launcher.args(["sh", "-c", WRAPPER]).arg(files.path());
            launcher.arg(program.get_program()).args(program.get_args());
            launcher.envs(program.get_envs().filter_map(|(name, value)| Some((name, value?))));
            launcher.current_dir(program.get_current_dir().unwrap_or(files.path()));
            launcher.stdin(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
        };
        let by_hand = |rank: u32| {
            let variables = [
                ("RANK", rank),
                ("NCCL_HOSTID", rank),
                ("WORLD_SIZE", ranks),
                ("LOCAL_WORLD_SIZE", ranks),
            ];
            let variables = variables.map(|(name, value)| (name, value.to_string()));
            spawn(Command::new("env").envs(variables).envs(NCCL_ON_ONE_GPU))
        };
        let children = if device_name() == "cpu" {
            let options = format!("{MPIRUN_OPTIONS} -n {ranks}");
            vec![spawn(Command::new("mpirun").args(options.split_whitespace()))]
        } else {
            (0..ranks).map(by_hand).collect()
        };
        Self { children, files, ranks }
    }

    /// Waits until `condition` holds, which it must before the job ends.
    #[track_caller]
    pub fn wait_until(&mut self, condition: impl Fn(&Self) -> bool) {
        let started = Instant::now();
        while !condition(self) {
            assert!(self.is_running() && started.elapsed() < PATIENCE, "{:#?}", self.endings());
            thread::sleep(Duration::from_millis(5));
        }
    }

    /// `signal` is a name such as `INT`.
    pub fn signal(&self, rank: u32, signal: &str) {
        send(signal, &self.file(rank, "pid"));
    }

    pub fn output(&self, rank: u32) -> String {
        self.file(rank, "log")
    }

    #[track_caller]
    pub fn finish(mut self) -> Vec<Ending> {
        let started = Instant::now();
        while self.is_running() {
            assert!(started.elapsed() < PATIENCE, "{:#?}", self.endings());
            thread::sleep(Duration::from_millis(20));
        }
        self.endings()
    }

    /// Gives each rank's output.
    #[track_caller]
    pub fn succeeds(self) -> Vec<String> {
        let endings = self.finish();
        assert!(endings.iter().all(|it| it.status == Some(0)), "{endings:#?}");
        endings.into_iter().map(|it| it.output).collect()
    }

    fn is_running(&mut self) -> bool {
        self.children.iter_mut().any(|child| child.try_wait().unwrap().is_none())
    }

    fn endings(&self) -> Vec<Ending> {
        let ending = |rank| Ending {
            status: self.file(rank, "status").trim().parse().ok(),
            output: self.output(rank),
        };
        (0..self.ranks).map(ending).collect()
    }

    fn file(&self, rank: u32, kind: &str) -> String {
        fs::read_to_string(self.files.path().join(format!("{rank}.{kind}"))).unwrap_or_default()
    }
}

impl Drop for Job {
    /// A test that fails leaves no rank behind.
    fn drop(&mut self) {
        if self.is_running() {
            let running = (0..self.ranks).filter(|&rank| self.file(rank, "status").is_empty());
            running.for_each(|rank| self.signal(rank, "KILL"));
        }
    }
}

fn send(signal: &str, pid: &str) {
    Command::new("sh").args(["-c", &format!("kill -{signal} {pid}")]).status().unwrap();
}
