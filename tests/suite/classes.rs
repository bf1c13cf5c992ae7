//! The class index, and crops that are drawn through it.

use std::{fs, sync::Arc};

use tempfile::TempDir;
use voxfeed::{
    Image, Role,
    datasets::{Class, ClassIndex},
    io::{
        self, ArrayInfo,
        formats::Format,
        source::{ChunkIndex, EncodedChunk, Indices, Source, async_trait},
    },
    kernels::{Match, labels::count_matches},
    prelude::*,
};

use crate::{
    datasets::{assert_share, data_of},
    support::*,
};

const CLASSES: [Class; 3] = [Class::Foreground, Class::Id(1), Class::Id(2)];

#[test]
fn the_kernel_counts_as_a_loop_does() {
    let matches = [Match::Only(-3), Match::AllBut(0), Match::Only(1 << 40), Match::Only(1)];
    for shape in
        [[1, 1, 1, 1, 1], [3, 1, 5, 7, 33], [2, 2, 1, 40, 40], [2, 1, 0, 3, 3], [0, 1, 2, 2, 2]]
    {
        let (mut rng, len) = (rng(1), shape[1..].iter().product::<usize>());
        let ids: Vec<i16> = (0..shape[0] * len).map(|_| rng.random_range(-3..3)).collect();
        let image = Image::upload(&device(), &shape, &ids).unwrap();
        let counts = count_matches(image.array(), &matches).unwrap().download().unwrap();
        let count = |sample: usize, own: Match| {
            let counts = |&&id: &&i16| match own {
                Match::AllBut(other) => i64::from(id) != other,
                _ => own == Match::Only(id.into()),
            };
            ids[sample * len..][..len].iter().filter(counts).count() as u32
        };
        let expected: Vec<_> =
            (0..shape[0]).flat_map(|sample| matches.map(|own| count(sample, own))).collect();
        assert_eq!(bytemuck::pod_collect_to_vec::<_, u32>(&counts), expected, "{shape:?}");
    }
}

#[test]
fn an_almost_empty_giant_is_indexed_by_its_stored_chunks() {
    let zarr = RawZarr::new([100_000; 3], [50, 33, 70], 0);
    let mut chunk = vec![0; 50 * 33 * 70];
    (chunk[0], chunk[70 * 33 * 49 + 70 * 9 + 39]) = (1, 2);
    zarr.put("1999.3030.1428", &chunk);
    zarr.put("notes.txt", b"not a chunk");
    let labels = zarr.open();
    let index = ClassIndex::build(&labels, CLASSES, &device()).unwrap();
    assert_eq!(CLASSES.map(|class| index.voxels(class).unwrap()), [2, 1, 1]);

    let case = Case::new("ids", labels).indexed(index).unwrap();
    let crops = RandomCrops::new([case], [6; 3], 400).unwrap();
    let crops = crops.around(Class::Id(1), 0.5).unwrap().around(Class::Id(2), 0.2).unwrap();
    let loader = DataLoader::builder(crops).batch_size(400).build(&burn_device()).unwrap();
    let voxels = floats::<5>(loader.iter().next().unwrap().unwrap().tensor("ids").unwrap());
    for (id, share) in [(1.0, 0.5), (2.0, 0.2)] {
        assert_share(voxels.chunks(216).filter(|crop| crop.contains(&id)).count(), 400, share);
    }
}

#[test]
fn every_voxel_of_a_class_is_as_likely_in_any_case_and_at_any_level() {
    let flat = |side: usize, marked: &[[usize; 2]]| {
        let ids = (0..side * side)
            .map(|at| u64::from(marked.contains(&[at / side, at % side])) * u64::MAX);
        Volume::from_vec(&[side; 2], ids.collect()).unwrap()
    };
    let indexed = |case: Case, labels: &Volume| {
        case.indexed(ClassIndex::build(labels, [Class::Id(-1)], &device()).unwrap()).unwrap()
    };
    let (fine, coarse) = (flat(300, &[[0, 0], [0, 1], [299, 130]]), flat(100, &[[99, 50]]));
    let second =
        Case::new("ct", flat(300, &[])).scaled("ids", Role::Label, coarse.clone(), [3.0; 2]);
    let cases = [
        indexed(Case::new("ct", fine.clone()).label("ids", fine.clone()).unwrap(), &fine),
        indexed(second.unwrap(), &coarse),
    ];
    let places =
        data_of(RandomCrops::new(cases, [1, 1], 1200).unwrap().around(Class::Id(-1), 1.0).unwrap());
    let expected =
        [(0, [0, 0, 0], 1), (0, [0, 0, 1], 1), (0, [0, 299, 130], 1), (1, [0, 298, 151], 9)];
    let mut found = 0;
    for (case, origin, area) in expected {
        let hits = places.iter().filter(|it| (it.case, it.origin) == (case, origin)).count();
        assert_share(hits, 1200, f64::from(area) / 12.0);
        found += hits;
    }
    assert_eq!(found, 1200);
}

#[test]
fn only_voxels_within_a_region_are_drawn() {
    let labels =
        Known::new([40; 3], |[z, y, x]| u8::from(z >= 20 || [z, y, x] == [3, 35, 4])).volume;
    let index = ClassIndex::build(&labels, [Class::Foreground], &device()).unwrap();
    let case = Case::new("ids", labels).indexed(index).unwrap();
    let crops = |height| {
        let case = case.clone().region([0; 3], [20, height, 40]).unwrap();
        RandomCrops::new([case], [1; 3], 5).unwrap().around(Class::Foreground, 1.0).unwrap()
    };
    assert!(data_of(crops(40)).iter().all(|place| place.origin == [3, 35, 4]));
    let loader = DataLoader::builder(crops(30)).prefetch(1).build(&burn_device()).unwrap();
    assert_fails_with(loader.iter().next().unwrap(), "next to no voxel of the foreground");
}

#[test]
fn absent_chunks_count_where_the_fill_value_is_wanted() {
    let zarr = RawZarr::new([5, 5, 5], [2, 5, 5], 2);
    zarr.put("0.0.0", &[1; 50]);
    let index = ClassIndex::build(&zarr.open(), CLASSES, &device()).unwrap();
    assert_eq!(CLASSES.map(|class| index.voxels(class).unwrap()), [125, 50, 75]);
}

#[test]
fn an_index_is_refused_once_labels_are_painted_anywhere() {
    let zarr = RawZarr::new([40, 5, 5], [2, 5, 5], 0);
    (0..19).for_each(|z| zarr.put(&format!("{z}.0.0"), &[1; 50]));
    let (folder, labels) = (TempDir::new().unwrap(), zarr.open());
    let path = folder.path().join("index.json");
    ClassIndex::build(&labels, CLASSES, &device()).unwrap().save(&path).unwrap();
    for z in 0..20 {
        let chunk = format!("{z}.0.0");
        let voxels = [u8::from(z < 19); 50];
        zarr.put(&chunk, &[&voxels[1..], &[2]].concat());
        assert_fails_with(ClassIndex::load(&path, &labels), "does not index");
        zarr.put(&chunk, &voxels);
        ClassIndex::load(&path, &labels).unwrap();
    }
}

/// Users keep such files, so it must go on loading.
const VERSION_1: &str = r#"{"version":1,"labels":"b536719311bc2a6e","classes":[{"class":"foreground","voxels":1,"cells":[{"origin":[32,0,0],"shape":[8,32,32],"voxels":1.0}]},{"class":{"id":2},"voxels":0,"cells":[]}]}"#;

#[test]
fn an_index_is_saved_once_and_loaded_only_for_its_labels() {
    let labels = Known::new([40; 3], |at| u8::from(at == [35, 1, 2])).volume;
    let (folder, classes) = (TempDir::new().unwrap(), [Class::Foreground, Class::Id(2)]);
    let path = folder.path().join("index.json");
    let built = ClassIndex::build(&labels, classes, &device()).unwrap();
    for version in [2, 1] {
        if version == 1 {
            fs::write(&path, VERSION_1).unwrap()
        } else {
            built.save(&path).unwrap()
        }
        for ones in [&[[35, 1, 3]][..], &[[35, 1, 2], [0, 39, 39]]] {
            let painted = Known::new([40; 3], |at| u8::from(ones.contains(&at))).volume;
            assert_fails_with(ClassIndex::load(&path, &painted), "does not index");
        }
        assert_eq!(ClassIndex::load(&path, &labels).unwrap().voxels(Class::Foreground), Some(1));
    }

    let case = Case::new("ids", labels.clone()).indexed(ClassIndex::load(&path, &labels).unwrap());
    let crops = RandomCrops::new([case.unwrap()], [1; 3], 1).unwrap();
    assert_fails_with(crops.clone().around(Class::Id(1), 0.5), "built without class 1");
    assert_fails_with(
        crops.clone().around(Class::Id(2), 0.5),
        "no indexed case has a voxel of class 2",
    );
    assert_fails_with(crops.clone().around(Class::Foreground, 1.5), "above 1");
    assert_eq!(data_of(crops.around(Class::Foreground, 1.0).unwrap())[0].origin, [35, 1, 2]);
}

/// Labels of 1 in bands of three rows, as a remote `.npy` comes in bands.
struct Banded(ArrayInfo);

#[async_trait]
impl Source for Banded {
    fn info(&self) -> &ArrayInfo {
        &self.0
    }

    async fn fetch(&self, _: ChunkIndex, _: Indices<'_>) -> io::Result<Option<EncodedChunk>> {
        Ok(Some(EncodedChunk::new(vec![1; 3 * 9], &self.0)))
    }
}

#[test]
fn the_bands_that_a_file_is_fetched_in_do_not_change_its_cells() {
    Format::file(&["banded"], |file, _| {
        let mut info =
            ArrayInfo::new(file, "", io::Axes::Yx, [1, 1, 9, 9], [1, 1, 3, 9], io::DataType::U8);
        info.is_contiguous = true;
        Ok(Arc::new(Banded(info)))
    })
    .register();
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("a.banded");
    fs::write(&path, "").unwrap();
    let [banded, whole] = [Volume::open(&path), Volume::from_vec(&[9, 9], vec![1u8; 81])].map(|labels| {
        let saved = folder.path().join("index.json");
        ClassIndex::build(&labels.unwrap(), [Class::Foreground], &device()).unwrap().save(&saved).unwrap();
        serde_json::from_slice::<serde_json::Value>(&fs::read(saved).unwrap()).unwrap()["classes"].take()
    });
    assert!(banded.is_array() && banded == whole, "{banded}");
}
