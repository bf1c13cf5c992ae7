//! Annotated volumes, and their split into training and validation.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use voxfeed::Volume;

use crate::{fiber::Fiber, nml};

/// Of a single volume's fibers, one in this many is held out.
const HOLD_OUT_EVERY: usize = 5;

/// A volume and some of its fibers.
pub struct Scan {
    pub volume: Volume,
    pub fibers: Vec<Fiber>,
}

impl Scan {
    fn open(volume: &Path, fibers: &Path) -> Result<Self> {
        let volume = Volume::open(volume)?;
        let info = volume.info();
        ensure!(
            info.axes.spatial_rank() == 3 && info.shape[0] == 1,
            "{}: expected a 3D volume of one channel, not {:?}",
            info.location,
            info.axes.select(info.shape)
        );
        Ok(Self { volume, fibers: nml::read(fibers)? })
    }
}

/// No fiber is on both sides.
pub struct Split {
    pub training: Vec<Scan>,
    pub validation: Scan,
}

impl Split {
    /// Holds out the last of several volumes, or every fifth fiber of a single one.
    pub fn open(volumes: &[PathBuf], fibers: &[PathBuf]) -> Result<Self> {
        ensure!(
            volumes.len() == fibers.len(),
            "each --volume needs its own --fibers, but there are {} and {}",
            volumes.len(),
            fibers.len()
        );
        let scans = volumes.iter().zip(fibers).map(|(volume, fibers)| Scan::open(volume, fibers));
        Self::new(scans.collect::<Result<_>>()?)
    }

    fn new(mut training: Vec<Scan>) -> Result<Self> {
        let mut validation = training.pop().expect("clap requires a volume");
        let location = &validation.volume.info().location;
        if training.is_empty() {
            ensure!(
                validation.fibers.len() > 1,
                "{location}: one fiber is not enough to train and to validate on"
            );
            let mut numbers = 0..;
            let is_for_training =
                |_: &mut Fiber| numbers.next().is_some_and(|number| number % HOLD_OUT_EVERY != 0);
            let fibers = validation.fibers.extract_if(.., is_for_training).collect();
            training.push(Scan { volume: validation.volume.clone(), fibers });
        } else {
            let is_trained_on = training
                .iter()
                .flat_map(|scan| &scan.fibers)
                .any(|fiber| validation.fibers.contains(fiber));
            ensure!(
                !is_trained_on,
                "{location}: the last volume is for validation, but some of its fibers are also given for training"
            );
        }
        Ok(Self { training, validation })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fiber::Zyx;

    fn scan(lengths: impl Iterator<Item = u8>) -> Scan {
        let fiber = |length| Fiber::from_graph(&[Zyx::ZERO, Zyx::X * f64::from(length)], [[0, 1]]);
        Scan {
            volume: Volume::from_vec(&[1, 1, 1], vec![0u8]).unwrap(),
            fibers: lengths.map(fiber).collect(),
        }
    }

    #[test]
    fn a_single_volume_holds_out_every_fifth_fiber() {
        let split = Split::new(vec![scan(1..8)]).unwrap();
        assert_eq!(split.validation.fibers, scan([1, 6].into_iter()).fibers);
        assert_eq!(split.training[0].fibers, scan([2, 3, 4, 5, 7].into_iter()).fibers);
    }

    #[test]
    fn several_volumes_hold_out_the_last_unless_it_shares_a_fiber() {
        let split = Split::new(vec![scan(1..3), scan(3..9)]).unwrap();
        assert_eq!((split.training.len(), split.validation.fibers), (1, scan(3..9).fibers));
        assert!(Split::new(vec![scan(1..4), scan(3..9)]).is_err());
    }
}
