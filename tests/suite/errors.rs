//! The kind, path, chunk and source of errors, as docs/errors.md promises them.

use std::{env, error::Error as StdError, fmt, fs, io, iter, path::Path, process::Command};

use burn::data::{
    dataloader::{DataLoader as BurnLoader, batcher::Batcher},
    dataset::{Dataset as BurnDataset, DatasetError},
};
use tempfile::TempDir;
use voxfeed::{
    Arrays, Device, Error, ErrorKind, Image, OpsError, Reduction, Sampler, Seed, Shard, State,
    Values, analysis,
    cubecl::server::ServerError,
    datasets::{Class, ClassIndex},
    io::{full_message, npy_header},
    pipeline::{Plan, Step},
    prelude::*,
};

use crate::support::*;

/// The error of the first batch of `dataset`.
fn first_error(dataset: impl Dataset) -> Error {
    let builder = DataLoader::builder(dataset).device_cache_bytes(ROOMY_CACHE);
    builder.build(&burn_device()).unwrap().iter().next().unwrap().err().expect("the batch fails")
}

/// The errors of sampling `crop` through a sampler and through a loader.
fn errors_of(crop: Crop) -> (OpsError, Error) {
    let sampled = sampler(ROOMY_CACHE).sample(std::slice::from_ref(&crop), Values::Float);
    let dataset = dataset(1, move |_, _| Ok(Sample::new(()).image("x", crop.clone())));
    (sampled.unwrap_err(), first_error(dataset))
}

/// The first `E` among the sources of `error`.
fn source<'a, E: StdError + 'static>(error: &'a (dyn StdError + 'static)) -> Option<&'a E> {
    iter::successors(error.source(), |&it| it.source()).find_map(<dyn StdError>::downcast_ref)
}

fn system_kind(error: &(dyn StdError + 'static)) -> Option<io::ErrorKind> {
    source(error).map(io::Error::kind)
}

/// A volume whose only chunk is cut short.
fn corrupt() -> (RawZarr, Crop) {
    let zarr = RawZarr::new([1, 1, 256], [1, 1, 256], 0);
    zarr.put("0.0.0", b"short");
    let crop = Crop::aligned(&zarr.open(), [0; 3], [1; 3]);
    (zarr, crop)
}

#[test]
fn a_corrupt_chunk_is_named_with_its_volume() {
    let (_zarr, crop) = corrupt();
    let location = crop.volume().info().location.to_string();
    let expected = (ErrorKind::Corrupt, Some(&*location), Some("0.0.0"));
    let (sampled, loaded) = errors_of(crop);
    assert_eq!((sampled.kind(), sampled.path(), sampled.chunk()), expected);
    assert_eq!((loaded.kind(), loaded.path(), loaded.chunk()), expected);
    assert_eq!(source(&loaded).map(OpsError::kind), Some(ErrorKind::Corrupt));
    assert_eq!(full_message(&loaded), format!("sample 0: {sampled}"));
}

#[test]
fn a_deleted_file_is_not_found() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("scan.npy");
    fs::write(&path, [npy_header(&[2, 2], voxfeed::DataType::U8), vec![7; 4]].concat()).unwrap();
    let volume = Volume::open(&path).unwrap();
    fs::remove_file(&path).unwrap();

    let crop = Crop::aligned(&volume, [0; 2], [2; 2]);
    let (sampled, loaded) = errors_of(crop.clone());
    assert_eq!((sampled.kind(), sampled.path()), (ErrorKind::NotFound, path.to_str()));
    assert_eq!((loaded.kind(), loaded.path()), (ErrorKind::NotFound, path.to_str()));

    // Where the system refuses a read, its error is the source.
    fs::create_dir(&path).unwrap();
    let (sampled, loaded) = errors_of(crop);
    assert_eq!(
        [system_kind(&sampled), system_kind(&loaded)],
        [Some(io::ErrorKind::IsADirectory); 2]
    );
}

#[test]
fn a_crop_past_a_limit_is_told_from_an_invalid_one() {
    let volume = Known::noise([2; 3], 1).volume;
    let long_steps = [[100.0, 0.0, 0.0], [0.0, 100.0, 0.0], [0.0, 0.0, 100.0]];
    for (crop, kind) in [
        (Crop::aligned(&volume, [0; 3], [2048; 3]), ErrorKind::OverLimit),
        (Crop::aligned(&volume, [1 << 31, 0, 0], [1; 3]), ErrorKind::OverLimit),
        (Crop::oriented(&volume, [0.0; 3], long_steps, [256; 3]), ErrorKind::OverLimit),
        (Crop::points(&volume, [[f64::NAN; 3]]), ErrorKind::InvalidInput),
        (Crop::aligned(&volume, [0; 2], [1; 2]), ErrorKind::InvalidInput),
    ] {
        let (sampled, loaded) = errors_of(crop);
        assert_eq!((sampled.kind(), loaded.kind(), loaded.path()), (kind, kind, None), "{loaded}");
    }
}

#[test]
fn a_setting_past_a_limit_is_told_from_an_invalid_one() {
    let volume = Known::noise([2; 3], 1).volume;
    let crops = |side| RandomCrops::new([Case::new("x", volume.clone())], [side; 3], 1).err();
    let index = |classes| ClassIndex::build(&volume, (0..classes).map(Class::Id), &device()).err();
    let check = |step: Step| Pipeline::new().then(step).check().err().map(Error::from);
    let ball = |radius| check(Erode::new().footprint(Footprint::Ball).radius(radius).into());
    let crop_pad = |side| check(CropPad::new([side; 3]).into());
    for errors in [
        [crops(1 << 25), crops(0)],
        [index(257), index(0)],
        [Shard::new(0, 1 << 21).err(), Shard::new(0, 0).err()],
        [ball(17), ball(-1)],
        [crop_pad(2048), crop_pad(0)],
    ] {
        let kinds = errors.each_ref().map(|error| error.as_ref().map(Error::kind));
        assert_eq!(kinds, [ErrorKind::OverLimit, ErrorKind::InvalidInput].map(Some), "{errors:?}");
    }
    let endless = DataLoader::builder(dataset(u64::MAX, |_, _| Ok(Sample::new(()))));
    let error = endless.device_cache_bytes(TINY_CACHE).build(&burn_device()).err().unwrap();
    assert_eq!(error.kind(), ErrorKind::OverLimit);
}

#[test]
fn a_step_keeps_the_kind_of_its_reason() {
    let ids = Image::upload(&device(), &[1, 1, 1, 2], &[0, 1i64 << 40]).unwrap();
    let labels = || Arrays::default().with("ids", Role::Label, ids.clone());
    let apply = |step: Step| Pipeline::new().then(step).apply(labels(), &[Seed::new(0)]);
    let rounded = apply(Sobel::new().on(["ids"])).unwrap_err();
    assert!(matches!(rounded, OpsError::Step { step: "sobel", .. }), "{rounded}");
    assert_eq!(rounded.kind(), ErrorKind::OverLimit);

    let error = analysis::apply(ConnectedComponents::new().connectivity(5), &ids).unwrap_err();
    let OpsError::Step { reason, .. } = &error else { panic!("{error}") };
    assert!(matches!(**reason, OpsError::Kernel(_)), "{error}");
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
}

/// Runs itself again in a process with 4 GiB of memory, which is the CPU device's too.
#[test]
#[cfg(target_os = "linux")]
fn a_device_without_room_is_out_of_memory() {
    const IS_LIMITED: &str = "VOXFEED_TEST_MEMORY_IS_LIMITED";
    if env::var_os(IS_LIMITED).is_none() {
        let script = r#"ulimit -d 4194304 && exec "$0" --exact "$1""#;
        let child = Command::new("sh")
            .args(["-c", script])
            .arg(env::current_exe().unwrap())
            .arg("errors::a_device_without_room_is_out_of_memory")
            .envs([(IS_LIMITED, "1"), ("VOXFEED_TEST_DEVICE", "cpu")])
            .env_remove("VOXFEED_TEST_BOUNDS")
            .output()
            .unwrap();
        let report = String::from_utf8_lossy(&child.stdout);
        return assert!(report.contains(" 1 passed"), "{report}");
    }
    let volume = Known::noise([2; 3], 1).volume;
    let (sampled, loaded) = errors_of(Crop::aligned(&volume, [0; 3], [1023, 1024, 1024]));
    assert_eq!([sampled.kind(), loaded.kind()], [ErrorKind::OutOfMemory; 2], "{loaded}");
    assert!(source::<ServerError>(&sampled).and(source::<ServerError>(&loaded)).is_some());

    let image = Image::upload(&device(), &[1, 1, 2, 2, 2], &[0f32; 8]).unwrap();
    let padded = analysis::apply(CropPad::new([1023, 1024, 1024]), &image).unwrap_err();
    assert!(matches!(padded, OpsError::Step { step: "crop_pad", .. }), "{padded}");
    assert_eq!(padded.kind(), ErrorKind::OutOfMemory);
    assert!(source::<ServerError>(&padded).is_some());
}

/// Checks what `load` says of a missing file, and of a file with each of the `texts`.
fn check_files<T, E: Into<Error>>(
    load: impl Fn(&Path) -> Result<T, E>,
    texts: &[(&str, ErrorKind)],
) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("saved");
    let fail = |kind| {
        let error: Error = load(&path).err().expect("it is refused").into();
        assert_eq!((error.kind(), error.path()), (kind, path.to_str()), "{error}");
        assert_eq!(full_message(&error), error.to_string());
        error
    };
    assert_eq!(system_kind(&fail(ErrorKind::NotFound)), Some(io::ErrorKind::NotFound));
    for &(text, kind) in texts {
        fs::write(&path, text).unwrap();
        fail(kind);
    }
}

#[test]
fn a_bad_recipe_is_invalid_and_a_bad_plan_corrupt() {
    let texts = |malformed| {
        [
            ("[[step", malformed),
            ("[[step]]\nop = 'gamma'\ngamma = -1", malformed),
            ("[[step]]\nop = 'erode'\nradius = 17", ErrorKind::OverLimit),
            ("version = 2", ErrorKind::Unsupported),
        ]
    };
    check_files(|path| Pipeline::load(path), &texts(ErrorKind::InvalidInput));
    check_files(|path| Plan::load(path), &texts(ErrorKind::Corrupt));
    for (text, kind) in texts(ErrorKind::InvalidInput) {
        let error = Pipeline::from_toml(text).unwrap_err();
        assert_eq!((error.kind(), error.path()), (kind, None), "{error}");
    }
}

#[test]
fn a_state_or_an_index_may_be_missing_damaged_or_newer() {
    let texts = [
        (r#"{"version":1,"#, ErrorKind::Corrupt),
        (r#"{"version":1}"#, ErrorKind::Corrupt),
        (r#"{"version":9}"#, ErrorKind::Unsupported),
    ];
    let labels = Known::noise([2; 3], 1).volume;
    check_files(|path| State::load(path), &texts);
    check_files(|path| ClassIndex::load(path, &labels), &texts);
}

#[test]
fn an_absent_device_is_told_from_a_misspelt_one() {
    let kind = |name: &str| name.parse::<Device>().unwrap_err().kind();
    assert_eq!([kind("cuda:63"), kind("gpu")], [ErrorKind::Device, ErrorKind::InvalidInput]);
    let tiny = Sampler::with_cache(&device(), 1).err().unwrap();
    assert_eq!(tiny.kind(), ErrorKind::InvalidInput);
}

/// A user's own error, which may have one of voxfeed's as its source.
#[derive(Debug)]
struct NoAnnotation(Option<voxfeed::io::Error>);

impl fmt::Display for NoAnnotation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("no annotation")
    }
}

impl StdError for NoAnnotation {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        Some(self.0.as_ref()?)
    }
}

const ABSENT: &str = "absent.zarr";
const NOT_FOUND: (ErrorKind, Option<&str>) = (ErrorKind::NotFound, Some(ABSENT));

fn absent() -> voxfeed::io::Error {
    Volume::open(ABSENT).unwrap_err()
}

fn failing(error: fn() -> BoxError) -> Error {
    first_error(dataset(1, move |_, _| Err::<Sample, _>(error())))
}

#[test]
fn a_users_own_error_is_the_source_and_of_no_kind_of_ours() {
    let error = failing(|| NoAnnotation(None).into());
    assert_eq!((error.kind(), error.path(), error.chunk()), (ErrorKind::Other, None, None));
    assert!(error.source().unwrap().is::<NoAnnotation>());
    assert_eq!(failing(|| panic!("a bug")).kind(), ErrorKind::Other);
}

#[test]
fn our_error_keeps_its_kind_however_a_dataset_passes_it_on() {
    let ways: [fn() -> BoxError; 6] = [
        || absent().into(),
        || OpsError::from(absent()).into(),
        || Error::from(absent()).into(),
        || Box::new(Box::new(absent())),
        || io::Error::other(absent()).into(),
        || NoAnnotation(Some(absent())).into(),
    ];
    for error in ways.map(failing) {
        assert_eq!((error.kind(), error.path()), NOT_FOUND, "{error:?}");
        assert!(error.to_string().contains(ABSENT), "{error}");
    }
}

struct Probing(Crop, Reduction);

impl Dataset for Probing {
    type Data = ();

    fn len(&self) -> u64 {
        1
    }

    async fn sample(&self, _: u64, context: &mut Context) -> Result<Sample, BoxError> {
        context.probe_reduced(self.0.clone(), &self.1).await?;
        Ok(Sample::new(()))
    }
}

#[test]
fn a_probe_and_a_finishing_step_keep_kinds() {
    let (_zarr, crop) = corrupt();
    let error = first_error(Probing(crop, Reduction::new(Ok)));
    assert_eq!((error.kind(), error.chunk()), (ErrorKind::Corrupt, Some("0.0.0")));

    let sound = Crop::aligned(&Known::noise([2; 3], 1).volume, [0; 3], [1; 3]);
    let error = first_error(Probing(sound, Reduction::new(|_| Err(absent().into()))));
    assert_eq!((error.kind(), error.path()), NOT_FOUND);

    let empty = dataset(1, |_, _| Ok(Sample::new(())));
    let builder = DataLoader::builder_with(empty, |_, _, _| Err(absent().into()));
    let loader = builder.device_cache_bytes(TINY_CACHE).build(&burn_device()).unwrap();
    let error = loader.iter().next().unwrap().unwrap_err();
    assert!(matches!(error, Error::Batch { .. }), "{error}");
    assert_eq!((error.kind(), error.path()), NOT_FOUND);
}

struct AbsentItems;

impl BurnDataset<u8> for AbsentItems {
    fn get(&self, _: usize) -> Result<u8, DatasetError> {
        Err(DatasetError::new(absent()))
    }

    fn len(&self) -> usize {
        1
    }
}

impl Batcher<u8, Vec<u8>> for AbsentItems {
    fn batch(&self, items: Vec<u8>, _: &burn::tensor::Device) -> Vec<u8> {
        items
    }
}

#[test]
fn kinds_pass_into_and_out_of_burns_dataset_error() {
    let loader = DataLoader::of_burn(AbsentItems, AbsentItems).build(&burn_device()).unwrap();
    let burns = BurnLoader::iter(&loader).next().unwrap().unwrap_err();
    let error = burns.source().unwrap().downcast_ref::<Error>().unwrap();
    assert_eq!((error.kind(), error.path()), NOT_FOUND);
}
