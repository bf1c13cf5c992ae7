//! What our outputs record of their meaning, beyond what their format can say in its own terms.

use std::{array::from_fn, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{ArrayInfo, GeoKeys, NiftiForms, Placement, Scaling, World};
use crate::{Error, ErrorKind, Result};

/// The key of this metadata among a Zarr array's attributes, in a TIFF's description, and in a NIfTI's extension.
pub(crate) const KEY: &str = "voxfeed";
const VERSION: u64 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ExtraMetadata {
    /// The letters of its axes, where the format would drop those of length 1.
    pub axes: Option<String>,
    pub place: Option<StoredPlacement>,
    /// Only a map has them. They are empty if its reference system is unknown.
    pub geo_keys: Option<GeoKeys>,
    pub scaling: Option<Scaling>,
    /// The type of the numbers that the scaling is for. A tool that applies it may well keep this metadata.
    pub scaled_type: Option<String>,
    pub alpha: Option<usize>,
    pub is_labels: bool,
    pub channel_names: Vec<String>,
    /// The other attributes that we wrote beside this one, so that those of others can be told apart.
    pub attributes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredPlacement {
    /// The ZYX vector from a voxel to the next, along each axis.
    axes: [[f64; 3]; 3],
    offset: [f64; 3],
    pub unit: Option<String>,
    pub unknown_sides: [bool; 3],
    #[serde(default, skip_serializing_if = "is_plain")]
    pub world: World,
    #[serde(skip)]
    pub nifti_forms: Option<Box<NiftiForms>>,
}

fn is_plain(world: &World) -> bool {
    *world == World::Plain
}

impl StoredPlacement {
    pub fn placement(&self) -> Placement {
        Placement::new(self.axes, self.offset)
    }

    /// `None` if `frame` flattens the voxels.
    fn of_frame(mut self, frame: Placement) -> Option<Self> {
        self.nifti_forms.iter_mut().for_each(|forms| forms.qform = forms.qform.of_frame(frame));
        let placement = self.placement().of_frame(frame);
        let runs_along_unknown =
            |axis: [f64; 3]| (0..3).any(|dim| self.unknown_sides[dim] && axis[dim] != 0.0);
        placement.determinant().is_normal().then(|| Self {
            axes: placement.axes(),
            offset: placement.offset,
            unknown_sides: from_fn(|axis| runs_along_unknown(frame.axes()[axis])),
            ..self
        })
    }
}

impl ExtraMetadata {
    /// The metadata for a copy of an array's stored numbers.
    pub fn of(info: &ArrayInfo) -> Self {
        let place = |placement: Placement| StoredPlacement {
            axes: placement.axes(),
            offset: placement.offset,
            unit: info.unit.clone(),
            unknown_sides: info.unknown_sides,
            world: info.world,
            nifti_forms: info.nifti_forms.clone(),
        };
        Self {
            axes: None,
            place: info.in_space.map(place),
            geo_keys: info.geo_keys.as_deref().cloned(),
            scaling: info.scaling.or(info.unused_scaling.as_deref().copied()),
            scaled_type: None,
            alpha: info.alpha,
            is_labels: info.is_labels,
            channel_names: info.channel_names.clone(),
            attributes: Vec::new(),
        }
    }

    /// The metadata for voxels that `frame` puts among these. Without a frame they have no place.
    pub fn of_frame(self, frame: Option<Placement>) -> Self {
        let place = self.place.zip(frame).and_then(|(place, frame)| place.of_frame(frame));
        Self { geo_keys: self.geo_keys.filter(|_| place.is_some()), place, ..self }
    }

    /// The fields that are not at their defaults, with the version.
    pub fn to_json(&self) -> Option<Value> {
        let [Value::Object(mut own), Value::Object(empty)] =
            [self, &Self::default()].map(|extra| serde_json::json!(extra))
        else {
            unreachable!("a struct is an object")
        };
        own.retain(|key, value| empty[key] != *value);
        (!own.is_empty()).then(|| {
            own.insert("version".into(), VERSION.into());
            own.into()
        })
    }

    /// A file that voxfeed did not write has `null`.
    pub fn from_json(extra: &Value) -> Result<Self> {
        match &extra["version"] {
            Value::Null => Ok(Self::default()),
            version if *version == VERSION => Self::deserialize(extra).map_err(|it| {
                Error::caused_by(ErrorKind::Corrupt, it)
                    .context(format!("its `{KEY}` metadata is not valid"))
            }),
            version => Err(Error::unsupported(format!(
                "its `{KEY}` metadata has version {version}, and this release reads version {VERSION}"
            ))),
        }
    }

    pub fn give_place(&self, info: &mut ArrayInfo) {
        let Some(place) = &self.place else { return };
        (info.in_space, info.unit) = (Some(place.placement()), place.unit.clone());
        (info.unknown_sides, info.world) = (place.unknown_sides, place.world);
        info.nifti_forms.clone_from(&place.nifti_forms);
        if let Some(keys) = &self.geo_keys {
            info.locate_on_map(Arc::new(keys.clone()));
        }
    }

    /// Gives `info` what is recorded of its channels, unless another tool has changed their number.
    pub fn describe_channels(&self, info: &mut ArrayInfo) {
        info.is_labels |= self.is_labels;
        if self.channel_names.len() == info.shape[0] {
            info.channel_names.clone_from(&self.channel_names);
        }
        if let Some(alpha) = self.alpha.filter(|&alpha| alpha < info.shape[0]) {
            (info.alpha, info.has_mask) = (Some(alpha), true);
        }
    }
}
