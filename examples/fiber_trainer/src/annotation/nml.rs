//! WebKnossos NML: XML with a `thing` per fiber, made of unordered nodes and the edges between them.

use std::{
    collections::HashMap,
    io::{self, Write},
    str::FromStr,
};

use anyhow::{Context, Result, anyhow, ensure};
use roxmltree::{Document, Node, ParsingOptions};

use super::{Foreign, Tree, position};
use crate::fiber::Zyx;

pub fn parse(text: &str) -> Result<Vec<Tree>> {
    let options = ParsingOptions { allow_dtd: true, ..ParsingOptions::default() };
    let document = Document::parse_with_options(text.trim_start(), options)?;
    let root = document.root_element();
    ensure!(
        root.has_tag_name("things"),
        Foreign(format!("the root element is <{}>, not <things>", root.tag_name().name()))
    );
    elements(root, "thing").map(tree).collect()
}

fn tree(thing: Node) -> Result<Tree> {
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
        nodes.push(position(xyz).with_context(|| place(node))?);
    }

    let end = |edge, name| {
        let id: u64 = attribute(edge, name)?;
        numbers.get(&id).copied().with_context(|| {
            format!("{}: the edge's {name}, node {id}, is not in its <thing>", place(edge))
        })
    };
    let edges =
        elements(thing, "edge").map(|edge| Ok([end(edge, "source")?, end(edge, "target")?]));
    Ok(Tree { edges: edges.collect::<Result<_>>()?, nodes, course: None })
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

/// Writes a `thing` for each polyline.
pub fn write(out: &mut dyn Write, lines: &[Vec<Zyx>]) -> io::Result<()> {
    writeln!(out, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<things>")?;
    writeln!(out, "  <parameters>\n    <scale x=\"1\" y=\"1\" z=\"1\" />\n  </parameters>")?;
    let mut last_id = 0;
    for (thing, line) in (1..).zip(lines) {
        writeln!(out, "  <thing id=\"{thing}\" name=\"fiber_{thing}\">\n    <nodes>")?;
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
        let mut written = Vec::new();
        write(&mut written, &[trees[0].nodes.clone()]).unwrap();
        assert_eq!(parse(str::from_utf8(&written).unwrap()).unwrap(), trees);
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
