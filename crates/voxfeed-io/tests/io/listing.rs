//! The answers of the tests' server to a request for a bucket's listing.

use std::{collections::HashMap, path::Path};

use itertools::Itertools;

use crate::server::Request;

/// So few that most listings take several pages.
const PAGE: usize = 3;

/// A page of the folder that `request` asks for, as S3 and GCS or as Azure spell it. `None` if it asks for no listing.
pub fn page(root: &Path, request: &Request) -> Option<Vec<u8>> {
    let query: HashMap<_, _> = url::form_urlencoded::parse(request.query.as_bytes()).collect();
    query.get("delimiter")?;
    let (prefix, is_azure) = (query.get("prefix").map_or("", |it| it), query.contains_key("comp"));
    let start =
        query.get("continuation-token").or(query.get("marker")).map_or(0, |it| it.parse().unwrap());

    let entries = root.join(&request.path).join(prefix).read_dir().into_iter().flatten().flatten();
    let slash = |path: &Path| if path.is_dir() { "/" } else { "" };
    let keys =
        entries.map(|it| format!("{prefix}{}{}", it.file_name().display(), slash(&it.path())));
    // The clouds' consoles mark a folder with an empty object.
    let keys = keys.chain((!prefix.is_empty()).then(|| prefix.into())).sorted().collect_vec();
    let item = |key: &String| match (is_azure, key.ends_with('/') && key != prefix) {
        (false, true) => format!("<CommonPrefixes><Prefix>{key}</Prefix></CommonPrefixes>"),
        (false, false) => format!(
            "<Contents><Key>{key}</Key><Size>0</Size><LastModified>2026-01-01T00:00:00Z</LastModified></Contents>"
        ),
        (true, true) => format!("<BlobPrefix><Name>{key}</Name></BlobPrefix>"),
        (true, false) => format!(
            "<Blob><Name>{key}</Name><Properties><Last-Modified>Thu, 01 Jan 2026 00:00:00 GMT</Last-Modified>\
             <Content-Length>0</Content-Length><Content-Type>any</Content-Type></Properties></Blob>"
        ),
    };
    let items = keys.iter().skip(start).take(PAGE).map(item).join("");
    let next = |tag: &str| match start + PAGE {
        next if next < keys.len() => format!("<{tag}>{next}</{tag}>"),
        _ => String::new(),
    };
    let page = match is_azure {
        true => format!(
            "<EnumerationResults><Prefix>{prefix}</Prefix><Blobs>{items}</Blobs>{}</EnumerationResults>",
            next("NextMarker")
        ),
        false => {
            format!("<ListBucketResult>{items}{}</ListBucketResult>", next("NextContinuationToken"))
        }
    };
    Some(page.into())
}
