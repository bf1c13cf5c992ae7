//! WebKnossos NML: XML with a `thing` per fiber, made of unordered nodes and the edges between them.

use std::{
    collections::{HashMap, HashSet},
    io::{self, Write},
    str::FromStr,
    sync::Arc,
};

use anyhow::{Context, Result, anyhow, ensure};
use roxmltree::{Document, Node, ParsingOptions};

use super::{Dataset, Foreign, Title, Tree, position};
use crate::fiber::Zyx;

pub fn parse(text: &str) -> Result<Vec<Tree>> {
    let options = ParsingOptions { allow_dtd: true, ..ParsingOptions::default() };
    let document = Document::parse_with_options(text.trim_start(), options)?;
    let root = document.root_element();
    ensure!(
        root.has_tag_name("things"),
        Foreign(format!("the root element is <{}>, not <things>", root.tag_name().name()))
    );
    let parameter = |name| elements(root, "parameters").flat_map(|all| elements(all, name)).next();
    // KNOSSOS counted from 1 before it had this mark, and still does if it is asked to.
    let is_from_knossos = parameter("createdin").or(parameter("lastsavedin")).is_some();
    let first = f64::from(is_from_knossos && parameter("nodes_0_based").is_none());

    let scale = |scale: Node| {
        let [x, y, z] = ["x", "y", "z"]
            .map(|name| attribute::<f64>(scale, name).ok().filter(|it| it.is_normal()));
        Some((Zyx::new(z?, y?, x?), text_of(scale, "unit")))
    };
    let name = parameter("experiment").and_then(|it| text_of(it, "name"));
    let dataset = Arc::new(Dataset { name, scale: parameter("scale").and_then(scale) });
    elements(root, "thing").map(|thing| tree(thing, first, &dataset)).collect()
}

/// `first` is the coordinate that the file gives the first voxel.
fn tree(thing: Node, first: f64, dataset: &Arc<Dataset>) -> Result<Tree> {
    let mut nodes = Vec::new();
    let mut numbers = HashMap::new();
    for node in elements(thing, "node") {
        let id: u64 = attribute(node, "id")?;
        ensure!(
            numbers.insert(id, nodes.len()).is_none(),
            "{}: a second node has the id {id}",
            place(node)
        );
        let xyz = [attribute(node, "x")?, attribute(node, "y")?, attribute(node, "z")?];
        nodes.push(position(xyz).with_context(|| place(node))? - first);
    }

    let end = |edge, name| {
        let id: u64 = attribute(edge, name)?;
        numbers.get(&id).copied().with_context(|| {
            format!("{}: the edge's {name}, node {id}, is not in its <thing>", place(edge))
        })
    };
    let edges =
        elements(thing, "edge").map(|edge| Ok([end(edge, "source")?, end(edge, "target")?]));
    let name = text_of(thing, "name").or(text_of(thing, "comment"));
    let (title, dataset) =
        (Title { id: attribute(thing, "id").ok(), name }, Some(Arc::clone(dataset)));
    Ok(Tree { edges: edges.collect::<Result<_>>()?, nodes, course: None, title, dataset })
}

fn text_of(node: Node, name: &str) -> Option<String> {
    node.attribute(name).filter(|text| !text.is_empty()).map(Into::into)
}

fn elements<'a, 'text>(
    parent: Node<'a, 'text>,
    name: &'a str,
) -> impl Iterator<Item = Node<'a, 'text>> {
    parent.descendants().filter(move |node| node.has_tag_name(name))
}

fn attribute<T: FromStr>(node: Node, name: &str) -> Result<T> {
    let tag = node.tag_name().name();
    let text = node
        .attribute(name)
        .with_context(|| format!("{}: <{tag}> has no `{name}`", place(node)))?;
    text.trim().parse().map_err(|_| {
        anyhow!("{}: `{name}` of <{tag}> is {text:?}, not a valid number", place(node))
    })
}

fn place(node: Node) -> String {
    format!("line {}", node.document().text_pos_at(node.range().start).row)
}

/// `text` as the value of an attribute. XML cannot hold most control characters.
fn escaped(text: &str) -> String {
    let escape = |letter: char| match letter {
        '<' | '>' | '&' | '"' | '\t' | '\n' | '\r' => format!("&#{};", u32::from(letter)),
        '\0'..' ' | '\u{fffe}' | '\u{ffff}' => char::REPLACEMENT_CHARACTER.into(),
        _ => letter.into(),
    };
    text.chars().map(escape).collect::<Vec<String>>().concat()
}

/// Writes a `thing` for each polyline. One whose id is absent or taken gets a new one, which no other had.
pub fn write(
    out: &mut dyn Write,
    dataset: &Dataset,
    lines: &[(Title, Vec<Zyx>)],
) -> io::Result<()> {
    writeln!(out, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<things>\n  <parameters>")?;
    writeln!(
        out,
        "    <experiment name=\"{}\" />",
        escaped(dataset.name.as_deref().unwrap_or_default())
    )?;
    let (scale, unit) = dataset.scale.clone().unwrap_or((Zyx::ONE, None));
    let ([z, y, x], unit) =
        (scale.to_array(), unit.map(|unit| format!(" unit=\"{}\"", escaped(&unit))));
    writeln!(out, "    <scale x=\"{x}\" y=\"{y}\" z=\"{z}\"{} />", unit.unwrap_or_default())?;
    writeln!(out, "    <nodes_0_based />\n  </parameters>")?;

    let mut greatest = lines.iter().filter_map(|(title, _)| title.id).max().unwrap_or(0);
    let (mut taken, mut last_id) = (HashSet::new(), 0);
    for (Title { id, name }, line) in lines {
        let thing = id.filter(|&id| taken.insert(id)).unwrap_or_else(|| {
            greatest = greatest.wrapping_add(1);
            greatest
        });
        let name = name.as_deref().map_or_else(|| format!("fiber_{thing}"), escaped);
        writeln!(out, "  <thing id=\"{thing}\" name=\"{name}\">\n    <nodes>")?;
        let first_id = last_id + 1;
        for point in line {
            last_id += 1;
            let [z, y, x] = point.to_array();
            writeln!(
                out,
                "      <node id=\"{last_id}\" x=\"{x:.3}\" y=\"{y:.3}\" z=\"{z:.3}\" />"
            )?;
        }
        writeln!(out, "    </nodes>\n    <edges>")?;
        for id in first_id..last_id {
            writeln!(out, "      <edge source=\"{id}\" target=\"{}\" />", id + 1)?;
        }
        writeln!(out, "    </edges>\n  </thing>")?;
    }
    writeln!(out, "</things>")
}

#[cfg(test)]
mod tests {
    use super::*;

    const TWO_NODES: &str = r#"<things><thing>
        <node id="7" x="1" y="2" z="3"/>
        <node id="9" x="4" y="6" z="3"/>
        <edge source="7" target="9"/>
    </thing></things>"#;

    #[test]
    fn positions_become_zyx_and_survive_writing() {
        let trees = parse(TWO_NODES).unwrap();
        assert_eq!(trees[0].nodes[0], Zyx::new(3.0, 2.0, 1.0));
        let dataset = Dataset {
            name: Some("a <\"scan\">".into()),
            scale: Some((Zyx::new(3.0, 2.0, 0.5), Some("micrometer".into()))),
        };
        let title = |id, name: &str| Title { id: Some(id), name: Some(name.into()) };
        let titles = [title(7, "a & b"), title(7, "twin"), Title::default()];
        let mut written = Vec::new();
        write(&mut written, &dataset, &titles.map(|title| (title, trees[0].nodes.clone())))
            .unwrap();
        let expected = [title(7, "a & b"), title(8, "twin"), title(9, "fiber_9")].map(|title| {
            Tree { title, dataset: Some(Arc::new(dataset.clone())), ..trees[0].clone() }
        });
        assert_eq!(parse(str::from_utf8(&written).unwrap()).unwrap(), expected);
    }

    #[test]
    fn knossos_counts_from_1_unless_it_says_otherwise() {
        let first_x = |parameters| {
            let text = TWO_NODES
                .replace("<thing>", &format!("<parameters>{parameters}</parameters><thing>"));
            parse(&text).unwrap()[0].nodes[0].to_array()[2]
        };
        let marks =
            ["", "<createdin version='4'/>", "<lastsavedin/>", "<createdin/><nodes_0_based/>"];
        assert_eq!(marks.map(first_x), [1.0, 0.0, 0.0, 1.0]);
    }

    #[test]
    fn a_doctype_and_windows_line_ends_change_nothing() {
        let saved = format!("\n<!DOCTYPE things>{}", TWO_NODES.replace('\n', "\r\n"));
        assert_eq!(parse(&saved).unwrap(), parse(TWO_NODES).unwrap());
    }

    #[test]
    fn malformed_files_are_refused_with_the_cause() {
        for (from, to, cause) in [
            ("</things>", "", "never closed"),
            ("things", "svg", "<svg>"),
            (r#" y="6""#, "", "line 3: <node> has no `y`"),
            (r#"x="4""#, r#"x="4,5""#, r#"line 3: `x` of <node> is "4,5""#),
            (r#"x="4""#, r#"x="NaN""#, "line 3: (NaN, 6, 3) is not a finite position"),
            (r#"id="9""#, r#"id="7""#, "line 3: a second node"),
            (r#"source="7""#, r#"source="8""#, "line 4: the edge's source, node 8"),
        ] {
            let error = format!("{:#}", parse(&TWO_NODES.replace(from, to)).unwrap_err());
            assert!(error.contains(cause), "{error}");
        }
    }
}
