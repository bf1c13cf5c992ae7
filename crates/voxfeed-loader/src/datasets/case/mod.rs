mod alignment;
mod worlds;

pub(super) use alignment::overlap;
use voxfeed_io::{ArrayInfo, Placement, Volume};
use voxfeed_ops::{Role, loading::SharedGrid};

use self::alignment::Alignment;
use super::ClassIndex;
use crate::{
    Error, Fingerprint, Result, Sample,
    error::{ensure, ensure_count},
};

/// The longest side of a crop or a tile.
const MAX_SIDE: usize = 1 << 24;

/// Volumes that show the same thing, such as a scan and its labels, and are cropped together.
///
/// The first volume's voxels are the grid: positions count in them, and the others are resampled
/// onto them. They may be other levels of a pyramid, or have their own place in the world: in any
/// unit of length, flipped or turned. Maps in different reference systems are refused.
/// A 2D volume beside a 3D grid holds for all its slices, and comes as `[N, C, Y, X]`.
#[derive(Clone, Debug)]
#[must_use]
pub struct Case {
    members: Vec<Member>,
    /// The ZYX box that crops keep to.
    pub(super) origin: [i64; 3],
    pub(super) shape: [usize; 3],
    /// Boxed, as the alignments are, since a dataset may have 100,000 cases.
    index: Option<Box<(ClassIndex, Placement)>>,
}

#[derive(Clone, Debug)]
struct Member {
    name: String,
    role: Role,
    volume: Volume,
    /// `None` for the volume that is the grid.
    alignment: Option<Box<Alignment>>,
}

impl Member {
    fn alignment(&self) -> Alignment {
        self.alignment.as_deref().copied().unwrap_or(Alignment::given(Placement::IDENTITY))
    }
}

/// Where a crop was taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Place {
    /// The number of the crop's case in the dataset.
    pub case: usize,
    /// The crop's first voxel on the case's grid, as ZYX. In 2D, Z is 0.
    pub origin: [i64; 3],
}

impl Case {
    /// A case whose grid is that of the image `volume`.
    pub fn new(name: impl Into<String>, volume: Volume) -> Self {
        let shape = zyx(volume.info());
        let members =
            vec![Member { name: name.into(), role: Role::Image, volume, alignment: None }];
        Self { members, origin: [0; 3], shape, index: None }
    }

    /// Adds an image, such as another modality of the scan.
    ///
    /// # Errors
    ///
    /// If the name is taken, the volume has more axes than the grid, or neither its metadata nor
    /// its shape says how it lies on the grid.
    pub fn image(self, name: impl Into<String>, volume: Volume) -> Result<Self> {
        self.array(name, Role::Image, volume)
    }

    /// Adds a volume of integer ids.
    ///
    /// # Errors
    ///
    /// If the name is taken, the volume does not hold integers, or neither its metadata nor its
    /// shape says how it lies on the grid.
    pub fn label(self, name: impl Into<String>, volume: Volume) -> Result<Self> {
        self.array(name, Role::Label, volume)
    }

    /// Adds a volume of any role, such as a mask or a field.
    ///
    /// # Errors
    ///
    /// If the name is taken, the volume does not suit the role, or neither its metadata nor its
    /// shape says how it lies on the grid.
    pub fn array(self, name: impl Into<String>, role: Role, volume: Volume) -> Result<Self> {
        let alignment = Alignment::between(self.grid(), volume.info())?;
        self.with(Member { name: name.into(), role, volume, alignment: Some(Box::new(alignment)) })
    }

    /// Adds a volume without metadata, which starts at the grid's corner and whose voxels are
    /// `voxel_size` of the grid's: `[4.0; 3]` for one that was shrunk four times.
    ///
    /// # Errors
    ///
    /// If the name is taken, the volume does not suit the role, or `voxel_size` lacks a positive
    /// number for each axis.
    pub fn scaled(
        self,
        name: impl Into<String>,
        role: Role,
        volume: Volume,
        voxel_size: impl AsRef<[f64]>,
    ) -> Result<Self> {
        let size = self.with_z("a voxel size", voxel_size.as_ref(), 1.0)?;
        ensure(size.iter().all(|size| size.is_normal() && *size > 0.0), || {
            format!("the voxel size {:?} is not positive", voxel_size.as_ref())
        })?;
        let mut step = size.map(f64::recip);
        if volume.info().axes.spatial_rank() == 2 {
            step[0] = 1.0;
        }
        let alignment =
            Alignment::given(Placement::upright(step, step.map(|step| (step - 1.0) / 2.0)));
        self.with(Member { name: name.into(), role, volume, alignment: Some(Box::new(alignment)) })
    }

    /// Keeps crops within a box of the grid, so that training and validation share no voxel.
    ///
    /// Nothing beyond the box is read, whatever the pipeline does. A step sees its own border
    /// there.
    ///
    /// # Errors
    ///
    /// If the box is empty, has other axes than the grid, or does not lie within it.
    pub fn region(mut self, origin: impl AsRef<[i64]>, shape: impl AsRef<[usize]>) -> Result<Self> {
        let (origin, shape) = (origin.as_ref(), shape.as_ref());
        self.origin = self.with_z("a region's origin", origin, 0)?;
        self.shape = self.with_z("a region's shape", shape, 1)?;
        let (info, whole) = (self.grid(), zyx(self.grid()));
        let fits = |axis: usize| {
            let end =
                usize::try_from(self.origin[axis]).map(|at| at.saturating_add(self.shape[axis]));
            self.shape[axis] > 0 && end.is_ok_and(|end| end <= whole[axis])
        };
        ensure((0..3).all(fits), || {
            let (location, whole) = (&info.location, &whole[3 - self.rank()..]);
            format!("{location}: the region of {shape:?} at {origin:?} does not lie in {whole:?}")
        })?;
        Ok(self)
    }

    /// Says where the case's classes are, for
    /// [`RandomCrops::around`](crate::datasets::RandomCrops::around).
    ///
    /// # Errors
    ///
    /// If the indexed labels do not line up with the grid.
    pub fn indexed(mut self, index: ClassIndex) -> Result<Self> {
        let member = self.members.iter().find(|member| member.volume.id() == index.labels().id());
        let alignment = member.map_or_else(
            || Alignment::between(self.grid(), index.labels().info()),
            |own| Ok(own.alignment()),
        )?;
        self.index = Some(Box::new((index, alignment.placement)));
        Ok(self)
    }

    fn with(mut self, member: Member) -> Result<Self> {
        let (name, info) = (&member.name, member.volume.info());
        let location = &info.location;
        ensure(self.members.iter().all(|other| other.name != *name), || {
            format!("the case already has an array called `{name}`")
        })?;
        ensure(info.axes.spatial_rank() <= self.rank(), || {
            format!(
                "{location}: its axes are {}, but the case is {}D",
                info.axes.letters(),
                self.rank()
            )
        })?;
        if member.role.holds_ids() {
            info.check_holds_ids()?;
        }
        self.members.push(member);
        Ok(self)
    }

    pub(super) fn volumes(&self) -> impl Iterator<Item = &Volume> {
        self.members.iter().map(|member| &member.volume)
    }

    /// The class index, and where the grid's voxels lie among those of its labels.
    pub(super) fn index(&self) -> Option<&(ClassIndex, Placement)> {
        self.index.as_deref()
    }

    fn grid(&self) -> &ArrayInfo {
        self.members[0].volume.info()
    }

    pub(super) fn rank(&self) -> usize {
        self.grid().axes.spatial_rank()
    }

    pub(super) fn with_z<T: Copy>(&self, what: &str, values: &[T], z: T) -> Result<[T; 3]> {
        match (self.rank(), values) {
            (2, &[y, x]) => Ok([z, y, x]),
            (3, &[z, y, x]) => Ok([z, y, x]),
            (rank, _) => Err(Error::Invalid(format!(
                "{}: {what} needs {rank} numbers, not {}",
                self.grid().location,
                values.len()
            ))),
        }
    }

    /// `shape` as ZYX. A crop may be larger than the volume, but must not leak out of a region.
    pub(super) fn crop_shape(&self, shape: &[usize]) -> Result<[usize; 3]> {
        let (crop, whole) = (self.with_z("a crop's shape", shape, 1)?, zyx(self.grid()));
        let location = &self.grid().location;
        let reason = || format!("a crop's sides must be between 1 and {MAX_SIDE}, not {shape:?}");
        crop.iter().try_for_each(|&side| ensure_count(side, MAX_SIDE, reason))?;
        ensure(!whole.contains(&0), || format!("{location}: it has no voxel to crop"))?;
        let fits = |axis: usize| crop[axis] <= self.shape[axis] || self.shape[axis] == whole[axis];
        ensure((0..3).all(fits), || {
            let region = &self.shape[3 - self.rank()..];
            format!("{location}: a crop of {shape:?} does not fit in the region of {region:?}")
        })?;
        Ok(crop)
    }

    pub(super) fn sample(&self, place: Place, shape: [usize; 3]) -> Sample<Place> {
        let grid =
            SharedGrid { voxel_sides: self.voxel_sides(), region: (self.origin, self.shape) };
        self.members.iter().fold(
            Sample::new(place),
            |sample, member @ Member { name, role, volume, .. }| {
                let crop = grid.crop(volume, member.alignment().placement, place.origin, shape);
                sample.array(name.clone(), *role, crop)
            },
        )
    }

    /// The sides of the grid's voxels in the world, according to the first volume that knows its
    /// own.
    fn voxel_sides(&self) -> [[f64; 3]; 3] {
        let known = |member @ Member { volume, .. }: &Member| {
            let info = volume.info();
            let place = info.in_space.filter(|_| info.axes.spatial_rank() == self.rank())?;
            let to_world = Placement::new(place.axes(), [0.0; 3]);
            Some(member.alignment().placement.axes().map(|way| to_world.position_of(way)))
        };
        let mut sides =
            self.members.iter().find_map(known).unwrap_or(self.grid().in_level_0.axes());
        if self.rank() == 2 {
            sides[0] = [0.0; 3];
        }
        sides
    }

    pub(super) fn fingerprint(&self, fingerprint: &mut Fingerprint) {
        fingerprint
            .floats(self.origin.map(|at| at as f64))
            .floats(self.shape.map(|len| len as f64));
        for member @ Member { name, role, volume, .. } in &self.members {
            fingerprint.bytes(name).integer(*role as u64).volume(volume);
            member.alignment().fingerprint(fingerprint);
        }
    }
}

fn zyx(info: &ArrayInfo) -> [usize; 3] {
    let [_, zyx @ ..] = info.shape;
    zyx
}
