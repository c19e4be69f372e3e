//! From the YAML library's events to a tree of bounded size.

use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use granit_parser::{Event, Parser, ScalarStyle, StrInput, Tag};

use super::error::name_of;
use super::{Scalar, pasted, syntax};
use crate::{Diagnostic, Source};

/// The deepest nesting of lists and maps.
const MAX_DEPTH: usize = 64;
/// The most values in a file, counting each alias as what it stands for.
const MAX_NODES: usize = 4_000_000;
/// The most text in a file's values, counted in the same way.
const MAX_EXPANDED_BYTES: usize = 4 * Source::MAX_BYTES;

/// An alias shares its anchor's node, so a tree is small however large it reads.
#[derive(Clone)]
pub(super) struct Node {
    pub(super) range: Range<usize>,
    pub(super) value: Value,
}

#[derive(Clone)]
pub(super) enum Value {
    Scalar(Scalar),
    List(Rc<[Node]>),
    Map(Rc<[(Node, Node)]>),
}

pub(super) fn parse(source: &Source) -> Result<Node, Diagnostic> {
    let parser = Parser::new_from_str(source.text());
    let mut builder = Builder { source, parser, anchors: HashMap::new(), size: Size::default() };
    let mut root = None;
    loop {
        match builder.next()? {
            (Event::StreamEnd { .. }, _) => break,
            (Event::StreamStart { .. } | Event::DocumentStart { .. } | Event::DocumentEnd { .. }, _) => {}
            (event, range) => {
                let (node, _) = builder.node(event, range, 0)?;
                if node.is_blank() {
                    continue;
                }
                if root.is_some() {
                    let error = builder.error("a second YAML document starts here", node.range);
                    return Err(error.help("keep one document in a file: remove the `---` above"));
                }
                root = Some(node);
            }
        }
    }
    root.ok_or_else(|| Diagnostic::error(format!("{} is empty", source.name())).in_file(source.name()))
}

impl Node {
    /// Nothing was written, as after `key:`.
    pub(super) fn is_blank(&self) -> bool {
        matches!(&self.value, Value::Scalar(scalar) if !scalar.quoted && scalar.text.is_empty())
    }
}

#[derive(Clone, Copy, Default)]
struct Size {
    nodes: usize,
    bytes: usize,
}

struct Anchor {
    value: Value,
    size: Size,
    height: usize,
}

struct Builder<'s> {
    source: &'s Source,
    parser: Parser<'s, StrInput<'s>>,
    anchors: HashMap<usize, Anchor>,
    /// Of all that was read so far, with aliases expanded.
    size: Size,
}

impl<'s> Builder<'s> {
    fn next(&mut self) -> Result<(Event<'s>, Range<usize>), Diagnostic> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => Ok((event, span.byte_range().unwrap_or_default())),
            Some(Err(error)) => Err(syntax::error(self.source, &error)),
            None => Ok((Event::stream_end(), 0..0)),
        }
    }

    /// The node that `event` starts, and how many levels it has.
    fn node(
        &mut self,
        event: Event<'s>,
        mut range: Range<usize>,
        depth: usize,
    ) -> Result<(Node, usize), Diagnostic> {
        self.check_depth(depth, &range)?;
        let (before, anchor_id) = (self.size, event.anchor_id());
        let is_text = self.check_tag(event.tag(), &range)?;
        let mut height = 0;
        let value = match event {
            Event::Alias { anchor_id, .. } => return self.alias(anchor_id, range, depth),
            Event::Scalar { value, style, .. } => {
                let quoted = is_text || !matches!(style, ScalarStyle::Plain { .. });
                let left_out = matches!(style, ScalarStyle::Plain { implicit: true, .. });
                if !quoted && !value.is_ascii() {
                    pasted::check_unquoted(self.source, &range)?;
                }
                self.size.bytes += value.len();
                Value::Scalar(Scalar { text: if left_out { "".into() } else { value.into() }, quoted })
            }
            Event::SequenceStart { .. } => Value::List(self.children(&mut range, depth, &mut height)?.into()),
            Event::MappingStart { .. } => {
                let children = self.children(&mut range, depth, &mut height)?;
                Value::Map(self.entries(children)?.into())
            }
            _ => return Err(self.error("not valid YAML: expected a value", range)),
        };
        self.size.nodes += 1;
        if self.size.nodes > MAX_NODES {
            return Err(self.error(format!("the file has more than {MAX_NODES} values"), range));
        }
        if let Some(id) = anchor_id {
            let size = Size { nodes: self.size.nodes - before.nodes, bytes: self.size.bytes - before.bytes };
            self.anchors.insert(id, Anchor { value: value.clone(), size, height });
        }
        Ok((Node { range, value }, height))
    }

    fn children(
        &mut self,
        range: &mut Range<usize>,
        depth: usize,
        height: &mut usize,
    ) -> Result<Vec<Node>, Diagnostic> {
        let mut children = Vec::new();
        loop {
            let (event, place) = self.next()?;
            if matches!(event, Event::SequenceEnd { .. } | Event::MappingEnd { .. }) {
                range.end = place.end;
                return Ok(children);
            }
            let (child, below) = self.node(event, place, depth + 1)?;
            *height = (below + 1).max(*height);
            children.push(child);
        }
    }

    fn entries(&self, children: Vec<Node>) -> Result<Vec<(Node, Node)>, Diagnostic> {
        let mut seen = HashMap::new();
        let mut entries = Vec::with_capacity(children.len() / 2);
        let mut children = children.into_iter();
        while let (Some(key), Some(mut value)) = (children.next(), children.next()) {
            let Value::Scalar(name) = &key.value else {
                let error = self.error("a key must be a name, not a list or a map", key.range);
                return Err(error.help("put text that starts with `{` or `[` in quotes"));
            };
            if name.text() == "<<" && !name.quoted {
                let error = self.error("merge keys (`<<`) are not supported", key.range);
                return Err(error.help("write the keys out, or use an alias for the whole value"));
            }
            if let Some(first) = seen.insert(name.text.clone(), key.range.clone()) {
                let span = self.source.span(key.range.clone());
                return Err(Diagnostic::error(format!("duplicate key{}", name_of(name.text(), &span)))
                    .at(&span)
                    .label(&self.source.span(first), "first given here")
                    .help("keep one of the two, or join their contents"));
            }
            if value.is_blank() {
                value.range = key.range.clone();
            }
            entries.push((key, value));
        }
        Ok(entries)
    }

    fn alias(&mut self, id: usize, range: Range<usize>, depth: usize) -> Result<(Node, usize), Diagnostic> {
        let Some(anchor) = self.anchors.get(&id) else {
            return Err(self.error("this alias is inside the value that it stands for", range));
        };
        self.check_depth(depth + anchor.height, &range)?;
        self.size.nodes += anchor.size.nodes;
        self.size.bytes += anchor.size.bytes;
        if self.size.nodes > MAX_NODES || self.size.bytes > MAX_EXPANDED_BYTES {
            let limit = format!("{MAX_NODES} values or {} MiB", MAX_EXPANDED_BYTES >> 20);
            let error = self.error(format!("aliases expand the file to more than {limit}"), range);
            return Err(error.help("aliases of aliases multiply: repeat less"));
        }
        Ok((Node { range, value: anchor.value.clone() }, anchor.height))
    }

    fn check_depth(&self, depth: usize, range: &Range<usize>) -> Result<(), Diagnostic> {
        match depth > MAX_DEPTH {
            true => Err(self.error(format!("nested more than {MAX_DEPTH} levels deep"), range.clone())),
            false => Ok(()),
        }
    }

    /// Whether the tag makes the value a string. The other core tags say nothing that the value does not.
    fn check_tag(&self, tag: Option<&Tag>, range: &Range<usize>) -> Result<bool, Diagnostic> {
        match tag.map(Tag::core_suffix) {
            Some(Some("str")) => Ok(true),
            None | Some(Some("int" | "float" | "bool" | "null" | "seq" | "map")) => Ok(false),
            Some(_) => Err(self
                .error("YAML tags are not supported", range.clone())
                .help("put text that starts with `!` in quotes")),
        }
    }

    fn error(&self, message: impl Into<String>, range: Range<usize>) -> Diagnostic {
        Diagnostic::error(message).at(&self.source.span(range))
    }
}
