use voxfeed_io::{Block, Reader, Volume};
use xxhash_rust::xxh3::Xxh3;

/// How many volumes, and how many rows of each, stand for a dataset's voxels.
const VOLUMES_READ: usize = 4;
const ROWS_READ: usize = 3;
const ROW_VOXELS: usize = 64;

/// A hash that tells a dataset from another. It is the same on every machine, and in every release.
pub struct Fingerprint {
    settings: Xxh3,
    volumes: Vec<Volume>,
}

impl Fingerprint {
    pub(crate) fn new() -> Self {
        Self { settings: Xxh3::new(), volumes: Vec::new() }
    }

    /// Adds a name, or any other bytes.
    pub fn bytes(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.integer(bytes.as_ref().len() as u64).settings.update(bytes.as_ref());
        self
    }

    /// Adds a whole number.
    pub fn integer(&mut self, integer: u64) -> &mut Self {
        self.settings.update(&integer.to_le_bytes());
        self
    }

    /// Adds numbers, such as coordinates.
    pub fn floats(&mut self, floats: impl IntoIterator<Item = f64>) -> &mut Self {
        floats.into_iter().fold(self, |this, float| this.integer(float.to_bits()))
    }

    /// Adds a volume's shape and type and, for the first four, a few of its voxels. Its path does
    /// not count, so data may move.
    pub fn volume(&mut self, volume: &Volume) -> &mut Self {
        if self.volumes.len() < VOLUMES_READ {
            self.volumes.push(volume.clone());
        }
        let info = volume.info();
        self.floats(info.shape.map(|length| length as f64)).bytes(info.data_type.to_string())
    }

    pub(crate) fn settings(&self) -> u64 {
        self.settings.digest()
    }

    /// A hash of a few voxels. `None` if they cannot be read, which must not keep anyone from
    /// saving a state.
    pub(crate) fn voxels(&self, reader: &Reader) -> Option<u64> {
        let rows = self.volumes.iter().flat_map(|volume| {
            (1..=ROWS_READ).map(move |row| {
                let [_, z, y, x] =
                    volume.info().shape.map(|len| (len / (ROWS_READ + 1) * row) as i64);
                (volume, Block::new([0, z, y, x], [1, 1, 1, ROW_VOXELS]))
            })
        });
        let rows: Vec<_> = rows.collect();
        let bytes = rows.iter().map(|(volume, _)| ROW_VOXELS * volume.info().data_type.size());
        let mut voxels = vec![0; bytes.sum()];
        reader.read_into(&rows, &mut voxels).ok()?;
        Some(xxhash_rust::xxh3::xxh3_64(&voxels))
    }
}
