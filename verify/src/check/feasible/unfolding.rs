//! Turns an unfolding of the symbolic engine into a certificate.

use crate::certify::{self, BlockCopy, Edge, Snapshot, Variable};
use crate::symbolic::{BY_LANE, Birth, Name, Place, Terms, Unfolding, Var};
use itertools::Itertools;
use waitless_ir::semantics::Term;
use waitless_ir::{Block, Function};

/// Where in a block a variable gets its value, if it does there.
fn snapshot(variable: Term, var: Var, number: usize, block: &Block) -> Option<Snapshot> {
    let (index, word) = match (var.birth, var.name) {
        (Birth::Inst(at), Name::Held(word)) if block.insts.contains(&at) => (at, word),
        (Birth::Inst(at), Name::Result(word) | Name::Loaded { word, .. }) if block.insts.contains(&at) => {
            (at + 1, word)
        }
        (Birth::Block(at), Name::Held(word)) if at == number => (block.insts.end, word),
        _ => return None,
    };
    Some(Snapshot { index, word, variable })
}

fn copy(place: &Place, unfolding: &Unfolding, live: &[Vec<u16>], function: &Function, terms: &mut Terms) -> BlockCopy {
    let (mut edges, mut used) = (Vec::new(), Vec::new());
    for edge in &place.edges {
        let (next, mut bindings) = (&unfolding.places[edge.to], edge.bindings.clone().unwrap_or_default());
        for (&word, &value) in live[next.block].iter().zip(&next.state.values) {
            // What has been given up at a join is whatever the register holds.
            let joined = (Birth::Block(next.block), Name::Joined(word));
            if let Some(var) = terms.as_var(value).filter(|it| (it.birth, it.name) == joined) {
                let held = Var { birth: Birth::Block(place.block), name: Name::Held(word), ..var };
                bindings.push((value, terms.variable(held)));
            }
        }
        used.extend(next.state.values.iter().chain(&next.state.facts).chain(bindings.iter().map(|(_, value)| value)));
        edges.push(Edge { to: edge.to, bindings });
    }
    let variables = used.into_iter().flat_map(|term| terms.var_terms(term)).copied().unique();
    let snapshots =
        variables.filter_map(|it| snapshot(it, terms.as_var(it)?, place.block, &function.blocks[place.block]));
    let bounds = place.readings.iter().map(|reading| (reading.inst, terms.bounds(reading.values[0])));
    BlockCopy {
        block: place.block,
        registers: live[place.block].iter().copied().zip(place.state.values.iter().copied()).collect(),
        facts: [&unfolding.premises[..], &place.state.facts].concat(),
        snapshots: snapshots.sorted().collect(),
        indices: bounds.map(|(index, bounds)| (index, [bounds.least, bounds.most])).collect(),
        edges,
    }
}

/// `live` has the registers whose values the places of each block hold.
pub fn certificate(graph: &Unfolding, live: &[Vec<u16>], function: &Function, mut terms: Terms) -> certify::Unfolding {
    let copies = graph.places.iter().map(|place| copy(place, graph, live, function, &mut terms)).collect();
    let at_start =
        |term: Term| if let Name::Start(unknown) = terms.as_var(term)?.name { Some((term, unknown)) } else { None };
    certify::Unfolding {
        nodes: terms.nodes().collect(),
        variables: terms.variables().map(|it| Variable { by_lane: it.flags & BY_LANE != 0, range: it.range }).collect(),
        start: (0..terms.nodes().len()).map(Term::new).filter_map(at_start).collect(),
        copies,
    }
}
