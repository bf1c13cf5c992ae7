use voxfeed_io::DataType;
use voxfeed_ops::{Arrays, Bytes, Result};

/// An array of a batch in host memory, for files and digests.
pub struct HostArray {
    pub name: String,
    pub shape: Vec<usize>,
    pub data_type: DataType,
    pub bytes: Bytes,
}

impl HostArray {
    /// Gives up a batch's `arrays` for the voxels of those that are needed. On the CPU nothing is
    /// copied.
    pub fn download(arrays: Arrays, is_needed: impl Fn(&str) -> bool) -> Result<Vec<Self>> {
        let needed = arrays.into_iter().filter(|(name, ..)| is_needed(name));
        needed
            .map(|(name, _, image)| {
                let (shape, data_type) = (image.shape(), image.data_type());
                Ok(Self { name, shape, data_type, bytes: image.into_bytes()? })
            })
            .collect()
    }
}
