//! What patterns find, on a disk and in buckets.

use std::{os::unix::fs::symlink, path::Path};

use tempfile::TempDir;
use voxfeed_io::{ErrorKind, OpenOptions, RemoteOptions};

use crate::{
    fixtures::{Fixture, Format},
    server::{Fault, Server},
    support::*,
};

const FILES: [&str; 27] = [
    "flat/a1.nii.gz",
    "flat/a2.nii.gz",
    "flat/b1.ome.tif",
    "flat/b10.NII",
    "flat/._a1.nii.gz",
    "flat/.DS_Store",
    "flat/Thumbs.db",
    "flat/b1.ome.tif.aux.xml",
    "flat/scan [1].png",
    "detached/a.mhd",
    "detached/a.raw",
    "detached/b.hdr",
    "detached/b.img",
    "detached/c.img",
    "detached/d.bmp",
    "cases/p1/ct.nii",
    "cases/p2/ct.nii",
    "cases/p2/later/ct.nii",
    "cases/p3/mr.nii",
    "cases/.trash/ct.nii",
    "cases/__MACOSX/ct.nii",
    "cases/notes.txt",
    "boxes/a.h5",
    "boxes/b.h5",
    "boxes/c.ome.zarr/0/zarr.json",
    "boxes/c.ome.zarr/0/ct.nii",
    "boxes/d.zarr/1/zarr.json",
];

/// A folder whose `bucket` holds [`FILES`].
pub fn tree() -> TempDir {
    let folder = TempDir::new().unwrap();
    FILES.iter().for_each(|name| write(&folder.path().join("bucket").join(name), ""));
    folder
}

/// Checks the paths and the names that patterns find in a copy of [`FILES`] at `root`.
pub fn check(options: &OpenOptions, root: &str) {
    let find = |pattern: &str| options.find(format!("{root}/{pattern}"));
    let expected: [(_, &[_], _); 15] = [
        (
            "flat/*",
            &["a1.nii.gz", "a2.nii.gz", "b1.ome.tif", "b10.NII", "scan [1].png"],
            "a1 a2 b1 b10 scan [1]",
        ),
        ("flat/?1.*", &["a1.nii.gz", "b1.ome.tif"], "a1 b1"),
        ("flat/[^a]1**", &["b1.ome.tif", "b10.NII"], "b1 b10"),
        ("flat/*[[]1].png", &["scan [1].png"], "scan [1]"),
        ("flat/{*1,a{1,2}}.nii.gz", &["a1.nii.gz", "a2.nii.gz"], "a1 a2"),
        ("flat/._*", &["._a1.nii.gz"], "._a1"),
        ("detached/*", &["a.mhd", "b.hdr", "c.img", "d.bmp"], "a b c d.bmp"),
        ("cases/*/ct.nii", &["p1/ct.nii", "p2/ct.nii"], "p1 p2"),
        ("cases/**/ct.nii", &["p1/ct.nii", "p2/ct.nii", "p2/later/ct.nii"], "p1 p2 p2/later"),
        ("cases/{p1,p2/later}/*.nii", &["p1/ct.nii", "p2/later/ct.nii"], "p1/ct p2/later/ct"),
        ("cases/p2/*/", &["p2/later"], "later"),
        ("boxes/*.h5/volumes/raw", &["a.h5/volumes/raw", "b.h5/volumes/raw"], "a b"),
        ("boxes/a.h5/{x,y}", &["a.h5/x", "a.h5/y"], "x y"),
        ("boxes/*.zarr/0", &["c.ome.zarr/0"], "c"),
        ("boxes/**", &["a.h5", "b.h5", "c.ome.zarr", "d.zarr"], "a b c d"),
    ];
    for (pattern, paths, names) in expected {
        let (found, folder) = (find(pattern).unwrap(), pattern.split('/').next().unwrap());
        let paths = Vec::from_iter(paths.iter().map(|path| format!("{root}/{folder}/{path}")));
        assert_eq!(Vec::from_iter(found.iter().map(|it| it.path.to_str().unwrap())), paths);
        assert_eq!(Vec::from_iter(found.iter().map(|it| &*it.name)).join(" "), names);
    }
    assert_eq!(find("*/a1.nii.gz").unwrap()[0].name, "flat");

    let nothing = find("flat/*.mrc").unwrap_err();
    assert_eq!(
        (nothing.kind(), nothing.path()),
        (ErrorKind::NotFound, Some(&*format!("{root}/flat/*.mrc")))
    );
    assert_fails_with(find("absent/*"), "absent/*: ");
    assert_fails_with(find("boxes/*.h5/*"), "do not reach into");
    assert_fails_with(find("flat/[*"), "is no pattern");
    assert_fails_with(find(&"{a,b}".repeat(40)), "more than 4096 choices");
}

#[test]
fn patterns_find_local_files_and_folders() {
    let folder = tree();
    check(&OpenOptions::default(), folder.path().join("bucket").to_str().unwrap());
}

/// The options with which `server` is the cloud of `scheme`.
fn options_for(scheme: &str, server: &str) -> OpenOptions {
    let remote = match scheme {
        "gs" => RemoteOptions::default().set("base_url", server),
        "az" => RemoteOptions::default().set("endpoint", server).set("account_name", "account"),
        _ => RemoteOptions::default().set("endpoint", server),
    };
    OpenOptions::default().remote(remote)
}

#[test]
fn patterns_find_the_same_in_each_cloud() {
    if let Some(server) = child_argument() {
        return ["s3", "gs", "az"]
            .iter()
            .for_each(|it| check(&options_for(it, &server), &format!("{it}://bucket")));
    }
    let folder = tree();
    let server = Server::new(folder.path());
    Process::start(&mut this_test_as_child(&format!("http://{}", server.address))).assert_passes();
    let is_in_an_array = |query: &str| query.contains("zarr%2F0") || query.contains("zarr%2F1");
    assert!(!server.take_log().iter().any(|request| is_in_an_array(&request.query)));
}

#[test]
fn a_bucket_that_may_not_be_listed_is_an_error_and_not_an_empty_folder() {
    if let Some(server) = child_argument() {
        let error = options_for("s3", &server).find("s3://bucket/cases/*/ct.nii").unwrap_err();
        return assert_eq!(
            (error.kind(), error.path()),
            (ErrorKind::Forbidden, Some("s3://bucket/cases/p2"))
        );
    }
    let folder = tree();
    let server = Server::new(folder.path());
    server.misbehave(|request| request.query.contains("p2").then_some(Fault::Status(403)));
    Process::start(&mut this_test_as_child(&format!("http://{}", server.address))).assert_passes();
}

#[test]
fn what_exists_is_no_pattern_and_nor_is_a_query() {
    if let Some(server) = child_argument() {
        let options = options_for("s3", &server);
        return assert!(
            !options.is_pattern("s3://bucket/[1]/a.tif")
                && options.is_pattern("s3://bucket/[2]/a.tif")
        );
    }
    let (folder, options) = (TempDir::new().unwrap(), OpenOptions::default());
    let at = |name: &str| folder.path().join("bucket").join(name);
    write(&at("[1]/a.tif"), std::fs::read(Fixture::new(Format::TiledTiff).path).unwrap());
    write(&at("{a,b}.h5"), "");
    for name in ["[1]/a.tif", "[1]/absent.tif", "{a,b}.h5/raw", "{a}.tif", "a[.tif"] {
        assert!(!options.is_pattern(at(name)), "{name}");
    }
    assert!(options.is_pattern(at("[2]/a.tif")));
    assert_eq!(options.find(at("[1]/*.tif")).unwrap()[0].path, at("[1]/a.tif"));

    let server = Server::new(folder.path());
    assert!(!options.is_pattern(server.url("a.tif?token=[*]")));
    let refusal = options.find(server.url("*.tif?token=secret")).unwrap_err().to_string();
    assert!(refusal.contains("cannot be listed") && !refusal.contains("secret"), "{refusal}");
    Process::start(&mut this_test_as_child(&format!("http://{}", server.address))).assert_passes();
}

#[test]
fn links_to_folders_are_followed_but_not_in_circles() {
    let folder = TempDir::new().unwrap();
    let at = |name: &str| folder.path().join(name);
    write(&at("elsewhere/a.png"), "");
    write(&at("data/b.png"), "");
    for (link, target) in
        [("data/linked", "elsewhere"), ("elsewhere/back", "data"), ("data/up", "")]
    {
        symlink(at(target), at(link)).unwrap();
    }
    let found = OpenOptions::default().find(at("data/**/*.png")).unwrap();
    assert_eq!(Vec::from_iter(found.iter().map(|it| &*it.name)), ["b", "linked/a"]);
}

#[test]
fn many_urls_are_opened_at_once_and_the_first_failure_is_reported() {
    let fixture = Fixture::new(Format::TiledTiff);
    let server = Server::new(fixture.folder.path());
    server.misbehave(|_| Some(Fault::Slow));
    let mut urls = vec![server.url(&fixture.name); 256];
    assert_eq!(OpenOptions::default().open_all(&urls).unwrap().len(), urls.len());
    assert!(server.most_under_way() > 4, "{}", server.most_under_way());

    (urls[100], urls[200]) = (server.url("first.tif"), server.url("second.tif"));
    let error = OpenOptions::default().open_all(&urls).unwrap_err();
    assert_eq!(error.path().map(Path::new), Some(urls[100].as_ref()));
}
