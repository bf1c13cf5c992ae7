use std::fmt;

use crate::{Error, Result};

/// The number of an image's spatial axes.
///
/// The shape of a [`DeviceArray`](crate::DeviceArray) does not tell, since a 2D image and a volume
/// of one slice both have a Z axis of length 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Rank {
    /// Y and X.
    Two = 2,
    /// Z, Y and X.
    Three = 3,
}

impl Rank {
    /// The rank of an image with so many spatial `axes`.
    ///
    /// # Errors
    ///
    /// If `axes` is neither 2 nor 3.
    pub fn new(axes: usize) -> Result<Self> {
        match axes {
            2 => Ok(Self::Two),
            3 => Ok(Self::Three),
            _ => Err(Error::Mismatch(format!("an image has 2 or 3 spatial axes, not {axes}"))),
        }
    }

    /// The number of axes: 2 or 3.
    pub const fn get(self) -> usize {
        self as usize
    }
}

impl fmt::Display for Rank {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.get().fmt(f)
    }
}
