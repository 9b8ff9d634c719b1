//! A timeline of a launch, in the Chrome trace format that Perfetto opens.

use std::{collections::BTreeSet, fmt::Write};

/// The row of a block's timeline on which a span lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Track {
    Warp(u32),
    /// The block's asynchronous copies, one after another.
    Copies,
    /// The asynchronous MMAs of a warpgroup.
    TensorCore(u32),
}

impl Track {
    fn id_and_name(self) -> (u32, String) {
        match self {
            Self::Warp(warp) => (warp + 1, format!("warp {warp}")),
            Self::Copies => (100, "asynchronous copies".to_owned()),
            Self::TensorCore(group) => (group + 101, format!("tensor cores of warpgroup {group}")),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Span {
    /// The block's linear index in the grid.
    pub block: u64,
    pub track: Track,
    pub name: &'static str,
    pub start: u64,
    pub end: u64,
    pub ptx_line: u32,
}

/// What each warp of a launch's first blocks did and waited for.
///
/// Time is logical: an instruction takes one tick, and a wait ends at the tick of the event that ends it.
/// It shows what can overlap, and says nothing of speed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Trace {
    pub(crate) spans: Vec<Span>,
}

impl Trace {
    /// The trace as JSON for `ui.perfetto.dev` or `chrome://tracing`: a process for each block, a thread for each warp.
    pub fn to_json(&self) -> String {
        let mut events = Vec::new();
        for block in self.spans.iter().map(|span| span.block).collect::<BTreeSet<_>>() {
            let pid = block + 1;
            events.push(format!(
                r#"{{"ph":"M","name":"process_name","pid":{pid},"args":{{"name":"block {block}"}}}}"#
            ));
        }
        for (block, track) in self.spans.iter().map(|span| (span.block, span.track)).collect::<BTreeSet<_>>()
        {
            let (pid, (tid, name)) = (block + 1, track.id_and_name());
            events.push(format!(
                r#"{{"ph":"M","name":"thread_name","pid":{pid},"tid":{tid},"args":{{"name":"{name}"}}}}"#
            ));
        }
        let mut json = format!("{{\"traceEvents\":[\n{}", events.join(",\n"));
        for Span { block, track, name, start, end, ptx_line } in &self.spans {
            let (pid, (tid, _), duration) = (block + 1, track.id_and_name(), end - start);
            let _ = write!(json, ",\n{{\"ph\":\"X\",\"name\":\"{name}\",\"pid\":{pid},\"tid\":{tid},");
            let _ = write!(json, r#""ts":{start},"dur":{duration},"args":{{"ptx_line":{ptx_line}}}}}"#);
        }
        json + "\n]}\n"
    }
}
