//! A batch's arrays in host memory, read one voxel at a time.

use itertools::Itertools;

use crate::{
    Error, Image, Result, Role,
    image::{ImageMetadata, ImageSpec},
};

/// What a sheet must know of an array besides its voxels. It does not hold the array's buffer.
#[derive(Clone, Debug)]
pub struct Description {
    name: String,
    role: Role,
    spec: ImageSpec,
    metadata: ImageMetadata,
}

impl Description {
    /// Describes the array called `name`.
    pub fn of(name: &str, role: Role, image: &Image) -> Self {
        Self { name: name.into(), role, spec: image.spec(), metadata: image.metadata.clone() }
    }

    /// The array's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The array's role.
    pub fn role(&self) -> Role {
        self.role
    }

    /// The array's shape and type.
    pub fn spec(&self) -> ImageSpec {
        self.spec
    }
}

#[derive(Clone, Copy)]
pub(super) struct HostArray<'a> {
    description: &'a Description,
    bytes: &'a [u8],
    /// A byte for each voxel, which is 0 where the voxel is missing.
    valid: Option<&'a [u8]>,
}

/// The arrays that have something to draw, of which there is at least one. A mask `NAME.valid`
/// becomes a part of the array `NAME`.
pub(super) fn drawable<'a>(
    arrays: impl IntoIterator<Item = (&'a Description, &'a [u8])>,
) -> Result<Vec<HostArray<'a>>> {
    let mut all: Vec<_> =
        arrays.into_iter().map(|(it, bytes)| HostArray::new(it, bytes)).try_collect()?;
    all.retain(|array| array.role().is_grid() && !array.is_empty());
    let with_mask = |array: &HostArray<'a>| {
        let mask = all.iter().find(|mask| mask.is_mask_of(array));
        HostArray { valid: mask.map(|mask| mask.bytes), ..*array }
    };
    let is_shown = |mask: &&HostArray| !all.iter().any(|array| mask.is_mask_of(array));
    let shown = all.iter().filter(is_shown).map(with_mask).collect_vec();

    let Some(first) = shown.first() else {
        return Err(Error::Invalid("the batch has no image, field, label or mask to draw".into()));
    };
    if let Some(other) = shown.iter().find(|it| it.spec().samples() != first.spec().samples()) {
        let [first, other] = [first, other]
            .map(|array| format!("`{}` has {}", array.description.name, array.spec().samples()));
        return Err(Error::Invalid(format!(
            "the arrays differ in their samples: {first}, {other}"
        )));
    }
    Ok(shown)
}

impl<'a> HostArray<'a> {
    pub fn new(description: &'a Description, bytes: &'a [u8]) -> Result<Self> {
        let (name, expected, given) = (&description.name, description.spec.bytes(), bytes.len());
        if given != expected {
            return Err(Error::Invalid(format!("`{name}` has {expected} bytes, not {given}")));
        }
        Ok(Self { description, bytes, valid: None })
    }

    pub fn role(&self) -> Role {
        self.description.role
    }

    pub fn spec(&self) -> ImageSpec {
        self.description.spec
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    fn is_mask_of(&self, array: &Self) -> bool {
        self.description.name.strip_suffix(".valid") == Some(array.description.name.as_str())
            && self.spec().axes == array.spec().axes
            && self.spec().data_type.size() == 1
    }

    /// The voxel's value, unless it is missing.
    pub fn value(&self, sample: usize, channel: usize, position: [usize; 3]) -> Option<f32> {
        let value = self.spec().data_type.float_of(self.voxel(sample, channel, position)?) as f32;
        value.is_finite().then_some(value)
    }

    /// The voxel's id, unless it is missing or is a fill id that stands for "no label".
    pub fn id(&self, sample: usize, channel: usize, position: [usize; 3]) -> Option<i64> {
        let (data_type, voxel) = (self.spec().data_type, self.voxel(sample, channel, position)?);
        let id = match data_type.is_float() {
            true => data_type.float_of(voxel) as i64,
            false => data_type.integer_of(voxel),
        };
        Some(id).filter(|&id| Some(id) != self.description.metadata.sample(sample).ignored_id())
    }

    /// An array of one slice applies at every z.
    fn voxel(&self, sample: usize, channel: usize, [z, y, x]: [usize; 3]) -> Option<&[u8]> {
        let ([_, channels, depth, height, width], size) =
            (self.spec().axes, self.spec().data_type.size());
        let slice = (sample * channels + channel) * depth + z.min(depth - 1);
        let index = (slice * height + y) * width + x;
        self.valid
            .is_none_or(|valid| valid[index] != 0)
            .then(|| &self.bytes[index * size..][..size])
    }
}
