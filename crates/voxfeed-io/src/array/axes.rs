use super::{Placement, axis_ratios, unit_of_length};
use crate::{Error, Result, limits::check_lengths, source::ChunkLayout};

const CHANNEL_NAMES: [&str; 7] = ["c", "channel", "channels", "band", "bands", "rgb", "rgba"];
/// Beside y and x, these stand for z. An axis without a name does too.
const DEPTH_NAMES: [&str; 8] = ["", "z", "depth", "slice", "slices", "plane", "layer", "layers"];
const TIME_NAMES: [&str; 2] = ["t", "time"];

/// Which of the axes C, Z, Y and X an array has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Axes {
    /// An image.
    Yx,
    /// An image with channels.
    Cyx,
    /// A volume.
    Zyx,
    /// A volume with channels.
    Czyx,
}

impl Axes {
    /// The axes of an array of `rank` dimensions. Four dimensions always include channels.
    pub(crate) fn of(rank: usize, has_channels: bool) -> Result<Self> {
        match (rank, has_channels) {
            (2, false) => Ok(Self::Yx),
            (3, true) => Ok(Self::Cyx),
            (3, false) => Ok(Self::Zyx),
            (4, _) => Ok(Self::Czyx),
            _ => Err(Error::unsupported(format!(
                "an array of {rank} dimensions is none of YX, CYX, ZYX and CZYX"
            ))),
        }
    }

    /// A letter for each axis, such as `"zyx"`.
    pub const fn letters(self) -> &'static str {
        match self {
            Self::Yx => "yx",
            Self::Cyx => "cyx",
            Self::Zyx => "zyx",
            Self::Czyx => "czyx",
        }
    }

    /// The number of axes other than channels: 2 or 3.
    pub const fn spatial_rank(self) -> usize {
        match self {
            Self::Yx | Self::Cyx => 2,
            Self::Zyx | Self::Czyx => 3,
        }
    }

    /// Refuses a CZYX `shape` that is longer than 1 along an axis that the array lacks.
    pub(crate) fn check_shape(self, shape: [usize; 4]) -> Result<()> {
        if (0..4).any(|axis| shape[axis] != 1 && !self.places().contains(&axis)) {
            let message =
                format!("the CZYX shape {shape:?} has an axis that {} lacks", self.letters());
            return Err(Error::invalid_input(message));
        }
        Ok(())
    }

    /// Where each axis sits in CZYX.
    const fn places(self) -> &'static [usize] {
        match self {
            Self::Yx => &[2, 3],
            Self::Cyx => &[0, 2, 3],
            Self::Zyx => &[1, 2, 3],
            Self::Czyx => &[0, 1, 2, 3],
        }
    }

    /// The entries of `czyx` for the axes that the array has.
    pub fn select<T: Copy>(self, czyx: [T; 4]) -> Vec<T> {
        self.places().iter().map(|&place| czyx[place]).collect()
    }
}

/// Maps between CZYX and the order that a file stores its axes in.
#[derive(Clone, Debug)]
pub(crate) struct StoredAxes {
    pub axes: Axes,
    pub time_axis: Option<usize>,
    /// Where each stored axis goes in CZYX. Time goes nowhere.
    places: Vec<Option<usize>>,
}

impl StoredAxes {
    /// Spatial axes keep their stored order; the channel axis, wherever it is, comes first.
    pub fn new(rank: usize, channel_axis: Option<usize>) -> Result<Self> {
        Self::named(rank, &[], channel_axis)
    }

    /// Goes by the axes' names where they say enough. `channel_axis` overrides them.
    pub fn named(rank: usize, names: &[&str], channel_axis: Option<usize>) -> Result<Self> {
        let names: Vec<String> = names.iter().take(rank).map(|name| name.to_lowercase()).collect();
        let find = |known: &[&str]| names.iter().position(|name| known.contains(&name.as_str()));
        let has_plane = find(&["y"]).and(find(&["x"])).is_some();
        let is_extra = |name: &String| {
            let is_depth =
                DEPTH_NAMES.contains(&name.as_str()) && (name == "z" || find(&["z"]).is_none());
            has_plane
                && !is_depth
                && ![["y", "x"], TIME_NAMES].as_flattened().contains(&name.as_str())
        };
        let channel_axis =
            channel_axis.or(find(&CHANNEL_NAMES)).or(names.iter().position(is_extra));
        if let Some(axis) = channel_axis.filter(|&axis| axis >= rank) {
            return Err(Error::invalid_input(format!(
                "channels cannot be axis {axis} of {rank} axes"
            )));
        }
        let time_axis = find(&TIME_NAMES).filter(|&axis| Some(axis) != channel_axis);
        let axes = Axes::of(rank - usize::from(time_axis.is_some()), channel_axis.is_some())?;

        let mut spatial: Vec<usize> =
            (0..rank).filter(|&axis| ![channel_axis, time_axis].contains(&Some(axis))).collect();
        if has_plane {
            spatial.sort_by_key(|&axis| {
                ["y", "x"].iter().position(|it| names.get(axis).is_some_and(|name| name == it))
            });
        }
        let mut places = vec![None; rank];
        for (axis, &place) in channel_axis.into_iter().chain(spatial).zip(axes.places()) {
            places[axis] = Some(place);
        }
        Ok(Self { axes, time_axis, places })
    }

    pub fn rank(&self) -> usize {
        self.places.len()
    }

    pub fn to_czyx<T: Copy>(&self, stored: &[T], missing: T) -> [T; 4] {
        let mut czyx = [missing; 4];
        for (place, &value) in self.places.iter().zip(stored) {
            if let Some(place) = *place {
                czyx[place] = value;
            }
        }
        czyx
    }

    /// The ZYX entries of a list that has one for each stored axis, or for each spatial one.
    pub fn spatial<T: Copy>(&self, list: &[T], missing: T) -> Option<[T; 3]> {
        let (is_full, mut czyx) = (list.len() == self.rank(), [missing; 4]);
        let places =
            self.places.iter().filter(|place| is_full || place.is_some_and(|place| place > 0));
        if places.clone().count() != list.len() {
            return None;
        }
        for (place, &value) in places.zip(list) {
            place.inspect(|&place| czyx[place] = value);
        }
        Some([czyx[1], czyx[2], czyx[3]])
    }

    /// The unit of x, and the scaling that brings the other axes to it. `units` has one for all axes, or
    /// is a list as [`spatial`](Self::spatial) takes it. `None` unless they are units of length.
    pub fn spatial_units(&self, units: &[String]) -> Option<(Placement, String)> {
        let zyx = match units {
            [only] => [Some(only); 3],
            _ => self.spatial(&Vec::from_iter(units.iter().map(Some)), None)?,
        };
        let unit = zyx[2].filter(|unit| unit_of_length(unit).is_some())?;
        let ratios = axis_ratios(zyx.map(|own| own.map(String::as_str)), unit);
        Some((Placement::upright(ratios, [0.0; 3]), unit.clone()))
    }

    pub fn to_stored<T: Copy>(&self, czyx: [T; 4], time: T) -> Vec<T> {
        self.places.iter().map(|place| place.map_or(time, |place| czyx[place])).collect()
    }

    /// The layout of a chunk whose stored axes have these `strides`, at its time point `time`.
    pub fn layout(
        &self,
        strides: &[usize],
        time: usize,
        voxel_size: usize,
        big_endian: bool,
    ) -> ChunkLayout {
        let time_stride = self.time_axis.map_or(0, |axis| strides[axis]);
        let skip = time.saturating_mul(time_stride).saturating_mul(voxel_size);
        ChunkLayout { skip, strides: self.to_czyx(strides, 0), big_endian }
    }

    /// The length of the time axis in a stored shape, or 1 if there is no such axis.
    pub fn time_length(&self, stored: &[u64]) -> usize {
        self.time_axis.map_or(1, |axis| stored[axis] as usize)
    }

    /// The CZYX lengths of a stored shape.
    pub fn lengths(&self, stored: &[u64]) -> Result<[usize; 4]> {
        check_lengths(stored)?;
        Ok(self.to_czyx(stored, 1).map(|length| length as usize))
    }
}

/// The strides, in voxels, of `shape` when its axes lie in memory in `order`, slowest first.
pub(crate) fn strides(shape: &[u64], order: &[usize]) -> Vec<usize> {
    let (mut strides, mut stride) = (vec![0; shape.len()], 1usize);
    for &axis in order.iter().rev() {
        strides[axis] = stride;
        stride = stride.saturating_mul(shape[axis] as usize);
    }
    strides
}

/// The strides, in voxels, of `shape` when its last axis is the fastest.
pub(crate) fn c_strides(shape: &[u64]) -> Vec<usize> {
    strides(shape, &Vec::from_iter(0..shape.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_decide_the_order_and_time_is_left_out() {
        let czyx = |names: &[&str]| {
            StoredAxes::named(names.len(), names, None).unwrap().to_czyx(&[1, 2, 3, 4, 5], 0)
        };
        assert_eq!(czyx(&["y", "x", "Band"]), [3, 0, 1, 2]);
        assert_eq!(czyx(&["x", "y", "z"]), [0, 3, 2, 1]);
        assert_eq!(czyx(&["t", "c", "z", "y", "x"]), [2, 3, 4, 5]);
        assert_eq!(czyx(&["z", "y", "x", "rgb"]), [4, 1, 2, 3]);
        assert_eq!(czyx(&["wavelength", "y", "x"]), [1, 0, 2, 3]);
        assert_eq!(czyx(&["y", "x", "depth"]), [0, 3, 1, 2]);
        assert_eq!(czyx(&["i", "j", "k", "l"]), [1, 2, 3, 4]);
    }

    #[test]
    fn strides_follow_the_order_in_memory() {
        assert_eq!(strides(&[20, 30, 3], &[0, 1, 2]), [90, 3, 1]);
        assert_eq!(strides(&[20, 30, 3], &[2, 0, 1]), [30, 1, 600]);
    }
}
