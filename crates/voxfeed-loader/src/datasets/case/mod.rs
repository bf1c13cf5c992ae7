mod alignment;
mod cropping;
mod intensities;
mod levels;
mod orientation;
mod regrid;
mod tiling;
mod worlds;

pub(super) use alignment::overlap;
pub(super) use cropping::{ChunkAxis, Labels};
pub use intensities::Intensities;
pub use orientation::Orientation;
use voxfeed_io::{ArrayInfo, Placement, Volume};
use voxfeed_ops::Role;

use self::{alignment::Alignment, levels::Level, regrid::Regrid};
use super::ClassIndex;
use crate::{
    Error, Fingerprint, Result,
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
///
/// [`with_spacing`](Self::with_spacing) and [`oriented`](Self::oriented) lay another grid over the
/// first volume, in which positions then count.
#[derive(Clone, Debug)]
#[must_use]
pub struct Case {
    /// Neighbours of one name are the bands of one array.
    members: Vec<Member>,
    /// The ZYX box that crops keep to.
    pub(super) origin: [i64; 3],
    pub(super) shape: [usize; 3],
    /// Boxed, as the alignments are, since a dataset may have 100,000 cases.
    index: Option<Box<(ClassIndex, Placement)>>,
    regrid: Option<Box<Regrid>>,
    intensities: Option<Intensities>,
}

#[derive(Clone, Debug)]
struct Member {
    name: String,
    role: Role,
    volume: Volume,
    /// It starts from the first volume's stored voxels, and is `None` if those are this volume's too.
    alignment: Option<Box<Alignment>>,
    level: Option<Box<Level>>,
    counts_as_wide: bool,
}

impl Member {
    fn channel_count(&self) -> usize {
        self.volume.info().shape[0]
    }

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
        let (name, role) = (name.into(), Role::Image);
        let members = vec![Member {
            name,
            role,
            volume,
            alignment: None,
            level: None,
            counts_as_wide: false,
        }];
        Self { members, origin: [0; 3], shape, index: None, regrid: None, intensities: None }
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

    /// Adds a volume of ids. If they are stored as floats, reading one that is no whole number fails.
    ///
    /// # Errors
    ///
    /// If the name is taken, the volume has more axes than the grid, or neither its metadata nor
    /// its shape says how it lies on the grid.
    pub fn label(self, name: impl Into<String>, volume: Volume) -> Result<Self> {
        self.array(name, Role::Label, volume)
    }

    /// Adds a volume of any role, such as a mask or a field.
    ///
    /// # Errors
    ///
    /// If the name is taken, the volume has more axes than the grid, or neither its metadata nor its
    /// shape says how it lies on the grid.
    pub fn array(self, name: impl Into<String>, role: Role, volume: Volume) -> Result<Self> {
        let alignment = Alignment::between(self.grid(), volume.info())?;
        self.with_array(name.into(), role, volume, alignment)
    }

    /// Appends the channels of `volume` to the array that was added last, such as another modality
    /// of a scan or another band of a scene. It may have another type and resolution.
    ///
    /// # Errors
    ///
    /// If the volume has other axes than that array, or neither its
    /// metadata nor its shape says how it lies on the grid.
    pub fn channels(self, volume: Volume) -> Result<Self> {
        let last = self.members.last().expect("a case has a volume");
        let (info, before) = (volume.info(), last.volume.info());
        ensure(info.axes.spatial_rank() == before.axes.spatial_rank(), || {
            let (ours, theirs) = (info.axes.letters(), before.axes.letters());
            format!(
                "{}: its axes are {ours}, but those of {} are {theirs}",
                info.location, before.location
            )
        })?;
        let (name, role) = (last.name.clone(), last.role);
        let alignment = Alignment::between(self.grid(), info)?;
        let case = self.with_member(name, role, volume, alignment)?;
        case.check_intensities().map(|()| case)
    }

    /// Adds a volume without metadata, which starts at the first volume's corner and whose voxels
    /// are `voxel_size` of that volume's: `[4.0; 3]` for one that was shrunk four times.
    ///
    /// # Errors
    ///
    /// If the name is taken, the volume has more axes than the grid, or `voxel_size` lacks a positive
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
        self.with_array(name.into(), role, volume, alignment)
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
        let (info, whole) = (self.grid(), self.regrid().shape());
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

    fn with_array(
        self,
        name: String,
        role: Role,
        volume: Volume,
        alignment: Alignment,
    ) -> Result<Self> {
        ensure(self.members.iter().all(|other| other.name != name), || {
            format!("the case already has an array called `{name}`")
        })?;
        self.with_member(name, role, volume, alignment)
    }

    fn with_member(
        mut self,
        name: String,
        role: Role,
        volume: Volume,
        alignment: Alignment,
    ) -> Result<Self> {
        let (info, location) = (volume.info(), &volume.info().location);
        ensure(info.axes.spatial_rank() <= self.rank(), || {
            format!(
                "{location}: its axes are {}, but the case is {}D",
                info.axes.letters(),
                self.rank()
            )
        })?;
        let volume = if role.holds_ids() { volume.as_ids() } else { volume };
        let alignment = (!alignment.is_identity()).then(|| Box::new(alignment));
        self.members.reserve_exact(1);
        self.members.push(Member {
            name,
            role,
            volume,
            alignment,
            level: None,
            counts_as_wide: false,
        });
        self.check_slices_stay().map(|()| self)
    }

    /// The volumes whose channels make up the array called `name`, if the case has one.
    pub fn volumes_of(&self, name: &str) -> impl Iterator<Item = &Volume> {
        self.members.iter().filter(move |member| member.name == name).map(|member| &member.volume)
    }

    /// The ZYX or YX shape of the case's grid, or of its region if it has one.
    pub fn shape(&self) -> &[usize] {
        &self.shape[3 - self.rank()..]
    }

    /// The bands of each array.
    fn arrays(&self) -> impl Iterator<Item = &[Member]> {
        self.members.chunk_by(|a, b| a.name == b.name)
    }

    fn first_image(&self) -> &[Member] {
        self.arrays().next().expect("a case has a volume")
    }

    pub(crate) fn volumes(&self) -> impl Iterator<Item = &Volume> {
        self.members.iter().map(|member| &member.volume)
    }

    /// The first volume's description.
    pub(super) fn grid(&self) -> &ArrayInfo {
        self.members[0].volume.info()
    }

    pub(crate) fn rank(&self) -> usize {
        self.grid().axes.spatial_rank()
    }

    pub(crate) fn with_z<T: Copy>(&self, what: &str, values: &[T], z: T) -> Result<[T; 3]> {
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

    /// The cases of a dataset.
    pub(super) fn of_dataset(cases: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let mut cases = Vec::from_iter(cases);
        Self::agree_on_precision(&mut cases);
        cases
    }

    /// `shape` as ZYX, if there are `cases` and each has those axes and some voxels.
    pub(super) fn common_shape(cases: &[Self], shape: &[usize]) -> Result<[usize; 3]> {
        let own = |case: &Self| {
            let zyx = case.with_z("a crop's shape", shape, 1)?;
            let reason =
                || format!("a crop's sides must be between 1 and {MAX_SIDE}, not {shape:?}");
            zyx.iter().try_for_each(|&side| ensure_count(side, MAX_SIDE, reason))?;
            let reason = || format!("{}: it has no voxel to crop", case.grid().location);
            ensure(!case.shape.contains(&0), reason).map(|()| zyx)
        };
        let shape = cases.iter().map(own).reduce(Result::and);
        shape.ok_or_else(|| Error::Invalid("crops need a case".into()))?
    }

    /// `shape` as ZYX. A crop may be larger than a volume, but must not leak out of a region.
    pub(crate) fn common_crop_shape(cases: &[Self], shape: &[usize]) -> Result<[usize; 3]> {
        let crop = Self::common_shape(cases, shape)?;
        for case in cases {
            let whole = case.regrid().shape();
            let fits =
                |axis: usize| crop[axis] <= case.shape[axis] || case.shape[axis] == whole[axis];
            ensure((0..3).all(fits), || {
                let (location, region) = (&case.grid().location, case.shape());
                format!("{location}: a crop of {shape:?} does not fit in the region of {region:?}")
            })?;
        }
        Ok(crop)
    }

    pub(crate) fn fingerprint(&self, fingerprint: &mut Fingerprint) {
        fingerprint
            .floats(self.origin.map(|at| at as f64))
            .floats(self.shape.map(|len| len as f64));
        for member @ Member { name, role, volume, .. } in &self.members {
            fingerprint.bytes(name).integer(*role as u64).volume(volume);
            member.alignment().fingerprint(fingerprint);
            let info = volume.info();
            if let Some(id) = info.fill_id {
                fingerprint.bytes("fill id").integer(id.cast_unsigned());
            }
            if let Some(nodata) = info.nodata.as_ref().filter(|_| volume.has_declared_nodata()) {
                fingerprint.bytes("nodata").bytes(nodata);
            }
        }
        if let Some(regrid) = &self.regrid {
            let frame = regrid.frame();
            fingerprint.floats(frame.axes().into_iter().flatten().chain(frame.offset));
        }
        self.intensities.iter().for_each(|intensities| intensities.fingerprint(fingerprint));
    }
}

fn zyx(info: &ArrayInfo) -> [usize; 3] {
    let [_, zyx @ ..] = info.shape;
    zyx
}
