//! Where rank 0 listens, and how the other ranks learn of that.

use std::{
    env, fmt, fs,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use voxfeed_io::{Error, OutputFile, Result};
use voxfeed_loader::Launch;
use xxhash_rust::xxh3::xxh3_64;

use super::link::{VERSION, host_name};

/// PyTorch's default for `MASTER_PORT`.
const DEFAULT_PORT: u16 = 29500;
/// A Slurm job's port is one of these, which lie below those that Linux gives to outgoing connections.
const JOB_PORTS: std::ops::Range<u16> = 20000..29000;
const LOOPBACK: &str = "127.0.0.1";

/// Where rank 0 listens, and the token by which it knows the ranks of its own job.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Address {
    version: u32,
    pub host: String,
    pub port: u16,
    pub token: String,
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "port {} of {}", self.port, self.host)
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum MeetingPoint {
    /// The launcher's variables give the address.
    Fixed(Address),
    /// Rank 0 takes any free port, and writes its address into a file.
    File { path: PathBuf, is_on_one_machine: bool },
}

impl MeetingPoint {
    pub fn choose(launch: &Launch, folder: Option<PathBuf>) -> Result<Self> {
        let variable =
            |name: &str| Some(env::var(name).ok()?.trim().to_owned()).filter(|it| !it.is_empty());
        Self::from_variables(launch, folder, variable)
    }

    pub(super) fn from_variables(
        launch: &Launch,
        folder: Option<PathBuf>,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Self> {
        let job = xxh3_64(launch.job.as_bytes());
        let fixed = |host: String, port| {
            let host = if launch.is_on_one_machine { LOOPBACK.into() } else { host };
            Self::Fixed(Address { version: VERSION, host, port, token: launch.job.clone() })
        };
        Ok(match (variable("MASTER_ADDR"), folder, launch.first_host.clone()) {
            (Some(host), ..) => fixed(host, master_port(variable)?),
            (None, None, Some(host)) => {
                fixed(host, JOB_PORTS.start + (job % JOB_PORTS.len() as u64) as u16)
            }
            (None, folder, _) => Self::File {
                path: folder.unwrap_or(".".into()).join(format!(".voxfeed-ranks-{job:016x}.json")),
                is_on_one_machine: launch.is_on_one_machine,
            },
        })
    }

    /// The address to try now. A file may have been left by an earlier run, and change later.
    pub(super) fn address(&self) -> Result<Address> {
        match self {
            Self::Fixed(address) => Ok(address.clone()),
            Self::File { path, .. } => read(path).map_err(|error| error.at(path.display())),
        }
    }

    /// Opens rank 0's port, and tells the other ranks of it.
    pub(super) fn listen(&self) -> Result<Listener> {
        let (mut address, path) = match self {
            Self::Fixed(address) => (address.clone(), None),
            Self::File { path, is_on_one_machine } => {
                let host = if *is_on_one_machine { LOOPBACK.into() } else { host_name() };
                let token = format!("{:032x}", rand::random::<u128>());
                (Address { version: VERSION, host, port: 0, token }, Some(path))
            }
        };
        let socket = bind(&address).map_err(|cause| {
            let advice = "set MASTER_ADDR and MASTER_PORT to rank 0's host and a free port";
            Error::from(cause).context(format!("rank 0 cannot listen on {address} ({advice})"))
        })?;
        address.port = socket.local_addr()?.port();
        if let Some(path) = path {
            write(&address, path)
                .map_err(|it| it.context("rank 0 cannot leave its address for the others"))?;
        }
        Ok(Listener { socket, token: address.token, file: path.cloned() })
    }
}

/// Rank 0's open port. Dropping it removes the file that leads there.
pub(super) struct Listener {
    pub socket: TcpListener,
    pub token: String,
    file: Option<PathBuf>,
}

impl Drop for Listener {
    fn drop(&mut self) {
        // A file that stays misleads nobody, since no later rank 0 knows its token.
        self.file.iter().for_each(|path| drop(fs::remove_file(path)));
    }
}

fn master_port(variable: impl Fn(&str) -> Option<String>) -> Result<u16> {
    let text = variable("MASTER_PORT").unwrap_or(DEFAULT_PORT.to_string());
    // torchrun keeps that port for its own store, so we take the next.
    let is_taken = variable("TORCHELASTIC_USE_AGENT_STORE").is_some_and(|it| it == "True");
    let port = text.parse::<u16>().ok().filter(|&port| port > 0);
    port.and_then(|port| port.checked_add(is_taken.into())).ok_or_else(|| {
        Error::invalid_input(format!("MASTER_PORT is `{text}`, which is no usable port"))
    })
}

/// A port is opened to the network only if ranks may come from there.
fn bind(Address { host, port, .. }: &Address) -> std::io::Result<TcpListener> {
    let is_local = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    let anywhere = [IpAddr::from(Ipv6Addr::UNSPECIFIED), Ipv4Addr::UNSPECIFIED.into()];
    let socket = match is_local {
        true => TcpListener::bind((host.as_str(), *port)),
        false => TcpListener::bind(&anywhere.map(|ip| SocketAddr::new(ip, *port))[..]),
    }?;
    socket.set_nonblocking(true)?;
    Ok(socket)
}

fn write(address: &Address, path: &Path) -> Result<()> {
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder).map_err(|cause| Error::from(cause).at(folder.display()))?;
    }
    OutputFile::save(path, serde_json::to_vec(address).expect("an address is plain data"))
}

fn read(path: &Path) -> Result<Address> {
    // NFS remembers that a file was absent, until its folder is opened again.
    drop(path.parent().map(fs::read_dir));
    let address = serde_json::from_slice::<Address>(&fs::read(path)?).ok();
    address.filter(|it| it.version == VERSION).ok_or_else(|| Error::corrupt("it holds no address"))
}
