use std::{
    env, fs, io,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    thread,
};

use voxfeed_io::{Block, OpenOptions, Reader, RemoteOptions, Result, Volume};

const CHILD_ARGUMENT: &str = "VOXFEED_TEST_CHILD";

pub fn reader() -> Reader {
    Reader::builder().workers(2).build().unwrap()
}

pub fn open(url: &str, remote: RemoteOptions) -> Result<Volume> {
    OpenOptions::default().remote(remote).open(url)
}

/// With a new reader, so that nothing comes from memory.
pub fn read(volume: &Volume, block: Block) -> Result<Vec<u8>> {
    reader().read(volume, block)
}

pub fn read_whole(name: impl AsRef<Path>) -> Result<Vec<u8>> {
    let volume = Volume::open(name)?;
    read(&volume, volume.info().bounds())
}

#[track_caller]
pub fn assert_fails_with<T>(outcome: Result<T>, cause: &str) {
    let Err(error) = outcome else { panic!("expected an error about {cause:?}") };
    assert!(error.to_string().contains(cause), "expected {cause:?} in: {error}");
}

pub fn write(path: &Path, contents: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, contents).unwrap();
}

pub fn edit(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}

pub fn files_under(path: &Path) -> Vec<PathBuf> {
    match path.read_dir() {
        Ok(entries) => entries.flat_map(|entry| files_under(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.into()],
    }
}

/// A process that is killed when it is dropped, so that a failing test leaves none behind.
pub struct Process(pub Child);

impl Process {
    pub fn start(command: &mut Command) -> Self {
        Self(command.spawn().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}")))
    }

    /// For a child that runs a test. A name that matched none would succeed too, so it counts.
    #[track_caller]
    pub fn assert_passes(mut self) {
        let report = io::read_to_string(self.0.stdout.take().unwrap()).unwrap();
        assert!(report.contains("test result: ok. 1 passed"), "{report}");
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// Runs the calling test again, with no credentials or proxies in its environment.
pub fn this_test_as_child(argument: &str) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args([
        "--exact",
        thread::current().name().unwrap(),
        "--include-ignored",
        "--nocapture",
    ]);
    command.env_clear().env(CHILD_ARGUMENT, argument).stdout(Stdio::piped());
    command
}

/// `Some` in a process that [`this_test_as_child`] has started.
pub fn child_argument() -> Option<String> {
    env::var(CHILD_ARGUMENT).ok()
}
