//! An HDF5 file while its metadata is read.

use std::{
    collections::{HashSet, VecDeque},
    io::{Read, Seek, SeekFrom},
    iter,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, Mutex},
};

use hdf5_reader::{Dataset, Storage, StorageBuffer, error::Error as Hdf5Error, io::Cursor};

use crate::{
    Error, ErrorKind, Result,
    formats::container,
    store::{Location, Windows},
    sync::lock,
};

/// The search for a file's one array ends here, since each group may cost a request.
const MAX_GROUPS: usize = 1000;
/// No piece of metadata is larger, so a damaged length allocates nothing.
const MAX_READ_BYTES: usize = 64 << 20;
const HDF4_MAGIC: [u8; 4] = [0x0e, 0x03, 0x13, 0x01];

pub(super) struct Hdf5File {
    pub file: hdf5_reader::Hdf5File,
    pub addresses: Addresses,
}

/// How a file's metadata points into it.
#[derive(Clone)]
pub(super) struct Addresses {
    pub location: Location,
    pub file_len: u64,
    /// Addresses count from here, after a block that belongs to the user.
    base: u64,
    /// The bytes of an address, and of a length.
    pub sizes: [u8; 2],
}

impl Addresses {
    pub fn offset_of(&self, address: u64) -> u64 {
        self.base.saturating_add(address)
    }

    pub fn is_undefined(&self, address: u64) -> bool {
        Cursor::is_undefined_offset(address, self.sizes[0])
    }

    /// Lets `read` look at the bytes that addresses point to, and blocks meanwhile.
    pub fn read<T>(&self, read: impl FnOnce(&dyn Storage) -> Result<T>) -> Result<T> {
        let windows = Windows::new(&self.location).into();
        let bytes = FileBytes { windows, base: self.base, file_len: self.file_len };
        bytes.guard(|| read(&bytes))
    }
}

/// The bytes of a location, as hdf5-reader asks for them.
struct FileBytes {
    windows: Mutex<Windows>,
    base: u64,
    file_len: u64,
}

impl FileBytes {
    /// Runs `read`. A panic in the library fails it, and a failure of the store keeps its own error.
    fn guard<T>(&self, read: impl FnOnce() -> Result<T>) -> Result<T> {
        let outcome = catch_unwind(AssertUnwindSafe(read));
        let outcome =
            outcome.unwrap_or_else(|_| Err(Error::corrupt("its HDF5 metadata is damaged")));
        lock(&self.windows).failure().map_or(outcome, Err)
    }
}

impl Storage for FileBytes {
    fn len(&self) -> u64 {
        self.file_len.saturating_sub(self.base)
    }

    fn read_range(&self, offset: u64, len: usize) -> Result<StorageBuffer, Hdf5Error> {
        let available = self.len().saturating_sub(offset);
        if len as u64 > available || len > MAX_READ_BYTES {
            return Err(Hdf5Error::UnexpectedEof { offset, needed: len as u64, available });
        }
        let (mut windows, mut bytes) = (lock(&self.windows), vec![0; len]);
        windows.seek(SeekFrom::Start(self.base.saturating_add(offset)))?;
        windows.read_exact(&mut bytes)?;
        Ok(StorageBuffer::from_vec(bytes))
    }
}

impl Hdf5File {
    /// Lets `read` look at the file, and blocks meanwhile.
    pub fn read<T>(location: &Location, read: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        let (mut windows, mut magic) = (Windows::new(location), [0; 4]);
        let file_len = windows.file_len()?;
        if windows.read_exact(&mut magic).is_ok() && magic == HDF4_MAGIC {
            return Err(Error::unsupported(
                "it is HDF4, which is not supported: h4toh5 converts it",
            ));
        }
        let bytes = Arc::new(FileBytes { windows: windows.into(), base: 0, file_len });
        bytes.guard(|| {
            let file = hdf5_reader::Hdf5File::from_storage(bytes.clone())?;
            let header = file.superblock();
            if header.eof_address > file_len {
                let message =
                    format!("it is cut short: it has {file_len} of {} bytes", header.eof_address);
                return Err(Error::corrupt(message));
            }
            let (base, sizes) = (header.base_address, [header.offset_size, header.length_size]);
            read(&Self {
                addresses: Addresses { location: location.clone(), file_len, base, sizes },
                file,
            })
        })
    }

    /// The dataset at `path`, or the one array in the group at `path`, with its own path.
    pub fn find(&self, path: &str) -> Result<(String, Dataset)> {
        match self.file.dataset(path).map_err(Error::from) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            dataset => return Ok((path.into(), dataset?)),
        }
        match container::only_array(self.arrays_in(path)) {
            Ok(Some(path)) => Ok((path.clone(), self.file.dataset(&path)?)),
            Ok(None) => Err(Error::invalid_input("it holds no array of 2 or more axes")),
            Err(error) if error.kind() == ErrorKind::NotFound => Err(Error::not_found(format!(
                "there is no such dataset, or it is a link to another file; the file has {}",
                container::listed(self.arrays_in("").map_while(Result::ok))
            ))),
            Err(error) => Err(error),
        }
    }

    /// The paths of the datasets of two or more axes in the group at `path` and below, each under one name.
    fn arrays_in(&self, path: &str) -> impl Iterator<Item = Result<String>> {
        let (mut groups, mut arrays) = (VecDeque::from([path.to_owned()]), VecDeque::new());
        let (mut addresses, mut searched) = (HashSet::new(), 0);
        let mut next = move || {
            while arrays.is_empty()
                && let Some(path) = groups.pop_front()
            {
                searched += 1;
                if searched > MAX_GROUPS {
                    return Err(Error::invalid_input(
                        "it has too many groups to search, so add the array's path to its name",
                    ));
                }
                let group = self.file.group(&path)?;
                let (mut inner, mut datasets) = group.member_names()?;
                inner.sort();
                datasets.sort();
                for name in datasets {
                    let is_array = match group.dataset(&name).map_err(Error::from) {
                        Ok(dataset) => dataset.ndim() >= 2 && addresses.insert(dataset.address()),
                        // It may be the array that the user means.
                        Err(error) if error.kind() == ErrorKind::Unsupported => true,
                        Err(error) => return Err(error),
                    };
                    if is_array {
                        arrays.push_back(container::joined(&path, &name));
                    }
                    if arrays.len() > container::MAX_LISTED {
                        break;
                    }
                }
                for name in inner {
                    if addresses.insert(group.group(&name)?.address()) {
                        groups.push_back(container::joined(&path, &name));
                    }
                }
            }
            Ok(arrays.pop_front())
        };
        iter::from_fn(move || next().transpose())
    }
}

impl From<Hdf5Error> for Error {
    fn from(error: Hdf5Error) -> Self {
        match error {
            Hdf5Error::Context { source, .. } => Self::from(*source),
            Hdf5Error::GroupNotFound(_) | Hdf5Error::DatasetNotFound(_) => {
                Self::caused_by(ErrorKind::NotFound, error)
            }
            Hdf5Error::UnsupportedLayoutClass(3) => {
                Self::unsupported("virtual datasets are not supported")
            }
            Hdf5Error::UnsupportedDatatypeClass(_) => {
                Self::caused_by(ErrorKind::Unsupported, error).context("its data type")
            }
            _ => Self::caused_by(ErrorKind::Corrupt, error).context("not valid HDF5"),
        }
    }
}
