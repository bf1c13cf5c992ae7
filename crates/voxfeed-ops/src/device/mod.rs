mod kernel_cache;

use std::{fmt, iter, str::FromStr};

use cubecl::{device::DeviceUnavailable, prelude::Client};
pub use kernel_cache::keep_compiled_kernels;

use crate::{Error, Result};

/// Where kernels run: the CPU, or a CUDA GPU that this machine has.
///
/// A device parses from `auto`, `cpu`, `cuda` and `cuda:N`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Device(cubecl::Device);

impl Device {
    /// The CPU.
    ///
    /// # Errors
    ///
    /// If voxfeed was built without its `cpu` feature.
    pub fn cpu() -> Result<Self> {
        Self::found("cpu", cubecl::Device::cpu())
    }

    /// The CUDA GPU at `index`.
    ///
    /// # Errors
    ///
    /// If there is no such GPU or no NVIDIA driver, or voxfeed was built without its `cuda`
    /// feature.
    pub fn cuda(index: u16) -> Result<Self> {
        Self::found(&format!("cuda:{index}"), cubecl::Device::cuda(index.into()))
    }

    /// The first GPU if there is one, or else the CPU.
    ///
    /// # Errors
    ///
    /// If there is no GPU, and voxfeed was built without its `cpu` feature.
    pub fn best() -> Result<Self> {
        Self::cuda(0).or_else(|_| Self::cpu())
    }

    /// Every device that can be used: the CPU, and then each GPU.
    pub fn all() -> impl Iterator<Item = Self> {
        iter::once(Self::cpu())
            .flatten()
            .chain((0..=u16::MAX).map_while(|index| Self::cuda(index).ok()))
    }

    fn found(name: &str, device: Result<cubecl::Device, DeviceUnavailable>) -> Result<Self> {
        device.map(Self).map_err(|error| {
            let reason = match error {
                DeviceUnavailable::NotLinked(_) => {
                    "this build of voxfeed lacks the feature for it".into()
                }
                DeviceUnavailable::NoSuchDevice { available: 0, .. } => {
                    "no CUDA GPU was found; is the NVIDIA driver installed?".into()
                }
                DeviceUnavailable::NoSuchDevice { available, .. } => {
                    format!("the last CUDA GPU here is cuda:{}", available - 1)
                }
            };
            Error::NoDevice { name: name.into(), reason }
        })
    }

    /// The GPU's index, or `None` for the CPU.
    pub fn cuda_index(&self) -> Option<usize> {
        match &self.0 {
            cubecl::Device::Cuda(device) => Some(device.index),
            _ => None,
        }
    }

    /// The name that the hardware gives itself.
    pub fn model(&self) -> String {
        self.client().properties().identity.name.clone()
    }

    /// CubeCL's client, for launching kernels. The first call starts the device.
    pub fn client(&self) -> Client {
        self.0.client()
    }
}

impl FromStr for Device {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.trim().to_lowercase().as_str() {
            "auto" => Self::best(),
            "cpu" => Self::cpu(),
            "cuda" => Self::cuda(0),
            other => match other.strip_prefix("cuda:").map(str::parse) {
                Some(Ok(index)) => Self::cuda(index),
                _ => Err(Error::Invalid(format!(
                    "cannot use device `{name}`: expected auto, cpu, cuda or cuda:N"
                ))),
            },
        }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.cuda_index() {
            Some(index) => write!(f, "cuda:{index}"),
            None => f.write_str("cpu"),
        }
    }
}
