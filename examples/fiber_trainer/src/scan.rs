//! Annotated volumes, and their split into training and validation.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use voxfeed::{Volume, io::OpenOptions};

use crate::{
    annotation::{self, Tree},
    fiber::{Fiber, Zyx, id_of},
};

/// Of a single volume's fibers, one in this many is held out.
const HOLD_OUT_EVERY: usize = 5;

#[derive(Clone, clap::Args, Serialize, Deserialize)]
pub struct Sources {
    /// A 3D volume: the path or URL of anything that voxfeed opens
    #[arg(long = "volume", value_name = "VOLUME")]
    pub volumes: Vec<PathBuf>,
    /// The fibers of each --volume: NML, VC3D JSON or SWC, or a folder or .zip of those
    #[arg(long)]
    pub fibers: Vec<PathBuf>,
    /// The level of each volume's pyramid. Fibers are always in the voxels of level 0
    #[arg(long)]
    pub level: Option<usize>,
}

impl Sources {
    pub fn is_empty(&self) -> bool {
        self.volumes.is_empty() && self.fibers.is_empty()
    }

    /// These inputs with absolute paths, for a later program in another folder. A URL stays as it is.
    pub fn anchored(&self) -> Self {
        let anchor = |paths: &[PathBuf]| {
            let absolute = |path: &PathBuf| path.canonicalize().unwrap_or_else(|_| path.clone());
            // JSON holds only text.
            paths.iter().map(|path| absolute(path).to_string_lossy().into_owned().into()).collect()
        };
        Self { volumes: anchor(&self.volumes), fibers: anchor(&self.fibers), level: self.level }
    }

    /// At least one scan.
    pub fn open(&self) -> Result<Vec<Scan>> {
        let Self { volumes, fibers, level } = self;
        ensure!(!self.is_empty(), "give a --volume and its --fibers");
        ensure!(
            volumes.len() == fibers.len(),
            "each --volume needs its own --fibers, but there are {} and {}",
            volumes.len(),
            fibers.len()
        );
        let mut scans: Vec<Scan> = Vec::new();
        for (name, path) in volumes.iter().zip(fibers) {
            // A volume that is named twice is cached once, and its fibers are known to be neighbours.
            let volume = match volumes.iter().zip(&scans).find(|(earlier, _)| *earlier == name) {
                Some((_, scan)) => scan.volume.clone(),
                None => open_volume(name, *level)?,
            };
            let fibers = annotation::read(path)?.into_iter().map(|tree| fiber_in(&volume, tree));
            let fibers = Vec::from_iter(fibers.filter(|fiber| !fiber.curves.is_empty()));
            ensure!(!fibers.is_empty(), "{}: no fiber has two joined nodes", path.display());
            crate::note(format_args!("{}: {} fibers", path.display(), fibers.len()));
            scans.push(Scan { volume, fibers });
        }
        Ok(scans)
    }
}

pub fn open_volume(name: &Path, level: Option<usize>) -> Result<Volume> {
    let volume = level.into_iter().fold(OpenOptions::default(), OpenOptions::level).open(name)?;
    let info = volume.info();
    ensure!(
        info.axes.spatial_rank() == 3 && info.shape[0] == 1,
        "{}: expected a 3D volume of one channel, not {:?}",
        info.location,
        info.axes.select(info.shape)
    );
    Ok(volume)
}

/// A point of level 0 in the voxels of `volume`.
pub fn from_level_0(volume: &Volume, point: Zyx) -> Zyx {
    volume.info().in_level_0.index_of(point.into()).into()
}

pub fn to_level_0(volume: &Volume, point: Zyx) -> Zyx {
    let placement = volume.info().in_level_0;
    Zyx::from(placement.offset) + point * Zyx::from(placement.step)
}

pub fn fiber_in(volume: &Volume, Tree { nodes, edges, course, .. }: Tree) -> Fiber {
    let own = Vec::from_iter(nodes.iter().map(|&node| from_level_0(volume, node)));
    Fiber { id: id_of(&nodes), course, ..Fiber::from_graph(&own, edges) }
}

/// A volume and some of its fibers, in its voxels.
pub struct Scan {
    pub volume: Volume,
    pub fibers: Vec<Fiber>,
}

/// No fiber is on both sides.
pub struct Split {
    pub training: Vec<Scan>,
    pub validation: Scan,
}

impl Split {
    /// Holds out the last of several volumes, or every fifth fiber of a single one.
    pub fn new(mut training: Vec<Scan>) -> Result<Self> {
        let mut validation = training.pop().expect("sources have a scan");
        if training.is_empty() {
            ensure!(
                validation.fibers.len() > 1,
                "{}: one fiber is not enough to train and to validate on",
                validation.volume.info().location
            );
            let mut numbers = 0..;
            let is_for_training =
                |_: &mut Fiber| numbers.next().is_some_and(|number| number % HOLD_OUT_EVERY != 0);
            let fibers = validation.fibers.extract_if(.., is_for_training).collect();
            let mut scan = Scan { volume: validation.volume.clone(), fibers };
            // A file may hold a fiber twice.
            let held_out: HashSet<_> = validation.fibers.iter().map(|fiber| fiber.id).collect();
            scan.fibers.retain(|fiber| !held_out.contains(&fiber.id));
            training.push(scan);
        }
        let split = Self { training, validation };
        let trained_on: HashSet<_> = split.training_ids().into_iter().collect();
        ensure!(
            !split.validation.fibers.iter().any(|fiber| trained_on.contains(&fiber.id)),
            "{}: the last volume is held out, but some of its fibers are also given for training",
            split.validation.volume.info().location
        );
        Ok(split)
    }

    pub fn training_ids(&self) -> Vec<u64> {
        self.training.iter().flat_map(|scan| &scan.fibers).map(|fiber| fiber.id).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
