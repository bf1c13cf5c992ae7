//! OME-XML, which lists a file's images and the page of each of their planes.

use itertools::Itertools;
use roxmltree::{Document, Node};

use crate::{
    Error, ErrorKind, OpenOptions, Result,
    formats::tiff::{
        arrangement::{Arrangement, MAX_PAGES},
        file::TiffFile,
        metadata::PageMetadata,
        series::{Pages, Series},
    },
};

pub(super) fn is_description(text: &str) -> bool {
    text.ends_with("OME>") || text.contains("<OME") && text.ends_with("-->")
}

/// `None` if the XML only points to another file.
pub(super) fn read(
    file: &mut TiffFile,
    xml: &str,
    options: &OpenOptions,
) -> Result<Option<Series>> {
    let document =
        Document::parse(xml).map_err(|error| Error::caused_by(ErrorKind::Corrupt, error))?;
    let all = document.descendants().filter(|node| node.has_tag_name("Pixels")).collect_vec();
    if all.is_empty() {
        return Ok(None);
    }
    // Micro-Manager describes every position in each position's file.
    let (uuid, name) = (document.root_element().attribute("UUID"), file.location.name());
    let is_elsewhere = |file: &Node| match uuid {
        Some(uuid) => file.text().is_some_and(|other| other.trim() != uuid),
        None => file.attribute("FileName").is_some_and(|other| other != name),
    };
    let mut own =
        all.iter().filter(|&&pixels| !files(pixels).any(|it| is_elsewhere(&it))).collect_vec();
    // A file without a UUID of its own may have been renamed.
    if own.is_empty() && uuid.is_none() && files(all[0]).map(|file| file.text()).all_equal() {
        own.push(&all[0]);
    }
    if own.is_empty() {
        return Err(Error::unsupported(
            "its pages are spread over several files, which is not supported",
        ));
    }

    let (chain, number) = (file.chain.clone(), options.series_of(own.len())?);
    let pixels = *own[number];
    // Without a list of pages, each image follows the one before.
    let start =
        own[..number].iter().map(|&&pixels| Ok(planes(pixels, 1)?.1)).sum::<Result<usize>>()?;
    let first =
        children(pixels, "TiffData").next().map_or(Ok(start), |data| count(data, "IFD", 0))?;
    let grid = file.page(chain.image(first)?)?.grid;
    let (outer, planes) = planes(pixels, grid.samples)?;
    let series = if chain.images.len() == 1 && planes > 1 {
        // A slice that was taken from its stack still has the stack's description.
        Series::of_slices(vec![0], &grid)?
    } else {
        let arrangement = Arrangement::of_pages(&outer, &grid)?;
        let pages = listed_pages(pixels, &outer, planes, chain.images.len())?;
        Series::new("", arrangement, pages.map_or(Pages::From(start), Pages::Listed))
    };
    Ok(Some(Series { format: "OME-TIFF", metadata: metadata(pixels), count: own.len(), ..series }))
}

/// What `text` says of its first image, if it is OME-XML.
pub(super) fn first_metadata(text: &str) -> Option<PageMetadata> {
    Document::parse(text).ok()?.descendants().find(|node| node.has_tag_name("Pixels")).map(metadata)
}

fn children<'a, 'text>(
    parent: Node<'a, 'text>,
    name: &'static str,
) -> impl Iterator<Item = Node<'a, 'text>> {
    parent.children().filter(move |node| node.has_tag_name(name))
}

/// The files that an image's planes are said to lie in.
fn files<'a, 'text>(pixels: Node<'a, 'text>) -> impl Iterator<Item = Node<'a, 'text>> {
    children(pixels, "TiffData").flat_map(|data| children(data, "UUID"))
}

fn count(node: Node, name: &str, default: usize) -> Result<usize> {
    node.attribute(name).map_or(Ok(default), |text| {
        let count = text
            .trim()
            .parse::<u32>()
            .map_err(|_| Error::corrupt(format!("{name}={text} is not a count")));
        count.map(|count| count as usize)
    })
}

/// The axes across pages from the slowest on, and the number of pages, each of which has `samples`.
fn planes(pixels: Node, samples: usize) -> Result<([(char, usize); 3], usize)> {
    let stated = children(pixels, "Channel").next().map(|it| count(it, "SamplesPerPixel", 1));
    let channels = count(pixels, "SizeC", 1)?.div_ceil(samples.max(stated.unwrap_or(Ok(1))?));
    let mut axes =
        [('T', count(pixels, "SizeT", 1)?), ('Z', count(pixels, "SizeZ", 1)?), ('C', channels)];
    let order = pixels.attribute("DimensionOrder").unwrap_or("XYCZT");
    axes.sort_by_key(|&(letter, _)| std::cmp::Reverse(order.find(letter)));
    Ok((
        axes,
        axes.iter().fold(1usize, |planes, &(_, len)| planes.saturating_mul(len)).min(MAX_PAGES),
    ))
}

/// The page of each plane, if the image lists any.
fn listed_pages(
    pixels: Node,
    outer: &[(char, usize)],
    planes: usize,
    pages: usize,
) -> Result<Option<Vec<Option<usize>>>> {
    let mut listed = None;
    for data in children(pixels, "TiffData") {
        let first_plane = outer.iter().try_fold(0, |plane, &(letter, len)| {
            Ok::<_, Error>(plane * len + count(data, &format!("First{letter}"), 0)?)
        })?;
        let all = if data.has_attribute("IFD") { 1 } else { pages };
        let run = count(data, "PlaneCount", count(data, "NumPlanes", all)?)?;
        let slots = listed.get_or_insert_with(|| vec![None; planes]).iter_mut().skip(first_plane);
        slots.zip(count(data, "IFD", 0)?..).take(run).for_each(|(slot, page)| *slot = Some(page));
    }
    Ok(listed)
}

fn metadata(pixels: Node) -> PageMetadata {
    let measure = |name: &str, default_unit: &str| {
        let size =
            pixels.attribute(name)?.trim().parse::<f64>().ok().filter(|it| it.is_normal())?;
        Some((size.abs(), pixels.attribute(&*format!("{name}Unit")).unwrap_or(default_unit).into()))
    };
    let sides = ["PhysicalSizeZ", "PhysicalSizeY", "PhysicalSizeX"].map(|name| measure(name, "µm"));
    let names =
        children(pixels, "Channel").map(|channel| channel.attribute("Name").map(Into::into));
    PageMetadata {
        sizes: sides.each_ref().map(|side| side.as_ref().map(|&(size, _)| size)),
        units: sides.map(|side| side.map(|(_, unit)| unit)),
        time_step: measure("TimeIncrement", "second"),
        channel_names: names.collect::<Option<_>>().unwrap_or_default(),
        ..PageMetadata::default()
    }
}
