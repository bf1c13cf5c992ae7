//! SWC: a line for each node, with its id, type, x, y, z, radius and parent.

use std::collections::HashMap;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::{Tree, position};
use crate::fiber::Zyx;

const COLUMNS: [&str; 7] = ["id", "type", "x", "y", "z", "radius", "parent"];

struct Node {
    line: usize,
    id: i64,
    parent: i64,
    position: Zyx,
}

/// A tree for each root. Parents may come after their children.
pub fn parse(text: &str) -> Result<Vec<Tree>> {
    let nodes = nodes(&text.replace("\r\n", "\n"))?;
    let mut numbers = HashMap::new();
    for (number, Node { line, id, .. }) in nodes.iter().enumerate() {
        ensure!(numbers.insert(id, number).is_none(), "line {line}: a second node has the id {id}");
    }
    let (mut roots, mut children) = (Vec::new(), vec![Vec::new(); nodes.len()]);
    for (number, Node { line, parent, .. }) in nodes.iter().enumerate() {
        match numbers.get(parent) {
            Some(&parent) => children[parent].push(number),
            // Most programs give a root the parent -1, and some 0.
            None if *parent <= 0 => roots.push(number),
            None => bail!("line {line}: there is no node {parent}, which it names as its parent"),
        }
    }

    let grow = |root: usize| {
        let (mut tree, mut buds) = (Tree::default(), vec![(root, None)]);
        while let Some((number, parent)) = buds.pop() {
            let own = tree.nodes.len();
            tree.nodes.push(nodes[number].position);
            tree.edges.extend(parent.map(|parent| [parent, own]));
            buds.extend(children[number].iter().map(|&child| (child, Some(own))));
        }
        tree
    };
    let trees: Vec<Tree> = roots.into_iter().map(grow).collect();
    let rootless = nodes.len() - trees.iter().map(|tree| tree.nodes.len()).sum::<usize>();
    ensure!(rootless == 0, "the parents of {rootless} nodes lead round in a circle");
    Ok(trees)
}

fn nodes(text: &str) -> Result<Vec<Node>> {
    let (mut nodes, mut heading) = (Vec::new(), None);
    for (line, text) in (1..).zip(text.split(['\n', '\r'])) {
        let fields = fields(text.split('#').next().unwrap_or_default());
        if fields.iter().all(|field| field.is_empty()) {
            continue;
        }
        let numbers = fields.iter().filter(|field| field.parse::<f64>().is_ok()).count();
        let is_row =
            fields.len() >= COLUMNS.len() && fields[..2].iter().all(|it| it.parse::<f64>().is_ok());
        if nodes.is_empty() && !is_row && 2 * numbers < fields.len() {
            heading.get_or_insert(line);
            let place = |name| fields.iter().position(|field| field.eq_ignore_ascii_case(name));
            ensure!(
                fields.len() < COLUMNS.len()
                    || (2..5).all(|at| place(COLUMNS[at]).is_none_or(|found| found == at)),
                "line {line}: the columns are not {}",
                COLUMNS.join(", ")
            );
        } else {
            nodes.push(node(line, &fields).with_context(|| format!("line {line}"))?);
        }
    }
    match heading {
        Some(line) if nodes.is_empty() => {
            bail!("no line from {line} on has the numbers of a node, as UTF-8 text")
        }
        _ => Ok(nodes),
    }
}

/// Blanks are the standard, but spreadsheets write commas or semicolons.
fn fields<'a>(line: &'a str) -> Vec<&'a str> {
    let trim = |field: &'a str| field.trim_matches([' ', '\t', '"', ',', ';']);
    let words = Vec::from_iter(line.split_whitespace().map(trim).filter(|word| !word.is_empty()));
    match [';', ','].into_iter().find(|&separator| line.contains(separator)) {
        Some(separator) if words.len() < COLUMNS.len() => line.split(separator).map(trim).collect(),
        _ => words,
    }
}

fn node(line: usize, fields: &[&str]) -> Result<Node> {
    ensure!(
        fields.len() >= COLUMNS.len(),
        "it has {} of the 7 columns {}",
        fields.len(),
        COLUMNS.join(", ")
    );
    let invalid = |at: usize| anyhow!("`{}` is {:?}, not a valid number", COLUMNS[at], fields[at]);
    let number = |at: usize| fields[at].parse::<f64>().map_err(|_| invalid(at));
    // NumPy writes ids as floats.
    let id = |at: usize| match (fields[at].parse::<i64>(), number(at)?) {
        (Ok(id), _) => Ok(id),
        (_, float) if float.fract() == 0.0 => Ok(float as i64),
        _ => Err(invalid(at)),
    };
    let position = position([number(2)?, number(3)?, number(4)?])?;
    Ok(Node { line, id: id(0)?, parent: id(6)?, position })
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str = "1 0 1 2 3 0.5 -1\n2 0 4.5 2 3 0.5 1\n3 0 9 9 9 0.5 -1\n";

    #[test]
    fn each_root_gives_a_tree_however_the_file_was_saved() {
        let trees = parse(CLEAN).unwrap();
        assert_eq!(trees[0].nodes, [Zyx::new(3.0, 2.0, 1.0), Zyx::new(3.0, 2.0, 4.5)]);
        assert_eq!((trees.len(), &trees[0].edges[..]), (2, &[[0, 1]][..]));
        for saved in [
            CLEAN.replace(' ', "\t").replace('\n', "\t7 # more\r\n\r\n"),
            CLEAN.replace('\n', "\r").replace("-1", "0"),
            format!("Scan 3, cube 12\nID,Type,X,Y,Z,R,Parent\n{},,,,,,", CLEAN.replace(' ', ",")),
            CLEAN.replace(' ', " ; "),
            "2.0 0 4.5 2 3 0.5 1.0e0\n1 0 1 2 3 NA -1\n3 0 9 9 9 0.5 -1".into(),
        ] {
            assert_eq!(parse(&saved).unwrap(), trees, "{saved}");
        }
    }

    #[test]
    fn malformed_files_are_refused_with_the_cause() {
        for (from, to, cause) in [
            ("4.5", "4,5", r#"line 2: `x` is "4,5""#),
            (CLEAN, "1;0;1,5;2,5;3,5;0,5;-1", r#"line 1: `x` is "1,5""#),
            (CLEAN, "1\0 \0x\0", "no line from 1 on has the numbers of a node"),
            ("4.5", "nan", "line 2: (NaN, 2, 3) is not a finite position"),
            (" 0.5 1\n", "\n", "line 2: it has 5 of the 7 columns"),
            ("0.5 1\n", "0.5 8\n", "line 2: there is no node 8"),
            ("3 0 9", "2 0 9", "line 3: a second node"),
            ("3 0.5 -1", "3 0.5 2", "2 nodes lead round in a circle"),
            ("1 0 1", "id type z y x r parent\n1 0 1", "line 1: the columns are not"),
        ] {
            let error = format!("{:#}", parse(&CLEAN.replace(from, to)).unwrap_err());
            assert!(error.contains(cause), "{error}");
        }
    }
}
