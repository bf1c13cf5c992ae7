use std::ops::Deref;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::Constant;
use crate::{Error, Result, image::Axis};

impl Axis {
    /// The number of `axis`, where z is 0, or without one that of the first at the spatial `rank`.
    pub(in crate::pipeline) fn or_first(axis: Option<Self>, rank: usize) -> Result<usize> {
        axis.map_or(Ok(3 - rank), |axis| Ok(Axes::from([axis]).numbers(rank)?[0]))
    }
}

impl Constant for Option<Axis> {
    const KIND: &'static str = r#""z", "y" or "x""#;
}

/// A list of spatial axes: `[Axis::Z, Axis::X]`, and in a recipe `["z", "x"]` or `"zx"`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "AxesSyntax")]
pub struct Axes(Vec<Axis>);

#[derive(Deserialize)]
#[serde(untagged)]
enum AxesSyntax {
    List(Vec<Axis>),
    Letters(String),
}

impl Axes {
    /// The number of each axis, where z is 0, y is 1 and x is 2.
    ///
    /// # Errors
    ///
    /// If the spatial `rank` is 2, and z is among the axes.
    pub fn numbers(&self, rank: usize) -> Result<Vec<usize>> {
        if rank == 2 && self.contains(&Axis::Z) {
            return Err(Error::no_z_axis());
        }
        Ok(self.iter().map(|&axis| axis as usize).collect())
    }

    pub(in crate::pipeline) fn check(&self, counts: &[usize]) -> Result<(), String> {
        if !self.iter().all_unique() || !counts.contains(&self.len()) {
            return Err(format!("it needs {} different axes", counts.iter().join(" or ")));
        }
        Ok(())
    }
}

impl Constant for Axes {
    const KIND: &'static str = r#"axes, such as ["y", "x"] or "yx""#;
}

impl Deref for Axes {
    type Target = [Axis];

    fn deref(&self) -> &[Axis] {
        &self.0
    }
}

impl<T: IntoIterator<Item = Axis>> From<T> for Axes {
    fn from(axes: T) -> Self {
        Self(axes.into_iter().collect())
    }
}

impl TryFrom<AxesSyntax> for Axes {
    type Error = char;

    fn try_from(written: AxesSyntax) -> Result<Self, char> {
        let axis = |letter| match letter {
            'z' => Ok(Axis::Z),
            'y' => Ok(Axis::Y),
            'x' => Ok(Axis::X),
            other => Err(other),
        };
        match written {
            AxesSyntax::List(axes) => Ok(Self(axes)),
            AxesSyntax::Letters(letters) => {
                letters.chars().filter(|it| !",_".contains(*it)).map(axis).try_collect().map(Self)
            }
        }
    }
}
