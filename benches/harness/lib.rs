//! What the benchmarks share: their settings, data, peers and reports. docs/performance.md says how to run them.

mod catalogue;
mod contest;
mod peer;
mod process;
mod pytorch;
mod report;
mod scan;
mod server;
mod settings;
mod volume;
mod workload;

pub use catalogue::{Case, Input};
pub use contest::{Contender, Contest, device_copy_rate};
pub use peer::Peer;
pub use process::Holdings;
pub use pytorch::PyTorchLoader;
pub use report::{Report, copy_rate};
pub use scan::{Form, Scan};
pub use server::{Link, Server, Traffic};
pub use settings::Settings;
pub use volume::{Codec, NoiseVolume};
pub use workload::{Kind, Request, WORKLOADS, Workload};

/// A turn by `degrees` in the ZY plane, then in the YX plane.
pub fn turned(degrees: f64) -> [[f64; 3]; 3] {
    let (sin, cos) = degrees.to_radians().sin_cos();
    [[cos, sin * cos, sin * sin], [-sin, cos * cos, cos * sin], [0.0, -sin, cos]]
}
