//! Limits on what a template computes. Every value that it makes or passes on goes through a meter.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Instant,
};

use gotmpl::{
    Template, TemplateError, Value,
    parse::{CommandNode, Expr, ListNode, Node, PipeNode, Pos},
};
use helm_job_api::duration;
use job_runner_core::limits;

const METER: &str = "meter";
/// What any value costs beside its text.
const BYTES_PER_VALUE: usize = 64;
/// The engine pads to no more than this.
const WIDEST: usize = u16::MAX as usize;

#[derive(Clone)]
pub struct Meter {
    used: Arc<AtomicU64>,
    deadline: Instant,
}

fn length(value: &Value) -> usize {
    if let Value::String(text) = value { text.len() } else { 0 }
}

/// No less than the length of what `printf` makes of these arguments.
fn formatted_length(args: &[Value]) -> usize {
    let Some((Value::String(format), rest)) = args.split_first() else { return 0 };
    let written = format.split(|c: char| !c.is_ascii_digit()).filter(|digits| !digits.is_empty());
    let widths =
        written.map(|digits| digits.parse().unwrap_or(WIDEST)).chain(format.contains('*').then_some(WIDEST));
    let longest = rest.iter().map(length).max().unwrap_or(0);
    format.matches('%').count() * (widths.max().unwrap_or(0).min(WIDEST) + longest * 5)
}

/// The engine's own, which it does not export.
fn printf(args: &[Value]) -> gotmpl::Result<Value> {
    let each: String = (0..args.len()).map(|index| format!(" (index . {index})")).collect();
    let text = gotmpl::execute(&format!("{{{{printf{each}}}}}"), &Value::List(args.into()))?;
    Ok(Value::String(text.into()))
}

impl Meter {
    pub fn until(deadline: Instant) -> Self {
        Self { used: Arc::default(), deadline }
    }

    fn check(&self, further: usize) -> gotmpl::Result<()> {
        let limit = match () {
            () if self.used.load(Ordering::Relaxed) + further as u64 > limits::EXPORT_WORK_BYTES => {
                format!("{} of text", limits::show(limits::EXPORT_WORK_BYTES))
            }
            () if Instant::now() > self.deadline => duration::format(limits::EXPORT_TIME),
            () => return Ok(()),
        };
        Err(TemplateError::Exec(format!("it computes more than the limit of {limit}")))
    }

    fn charge(&self, bytes: usize) -> gotmpl::Result<()> {
        self.used.fetch_add(bytes as u64, Ordering::Relaxed);
        self.check(0)
    }

    /// Gives a template the functions that [`instrument`] relies on.
    pub fn attach(&self, template: Template) -> Template {
        let (meter, for_printf) = (self.clone(), self.clone());
        template
            .func(METER, move |args| {
                let value = args.first().cloned().unwrap_or(Value::Nil);
                meter.charge(BYTES_PER_VALUE + length(&value)).map(|()| value)
            })
            .func("printf", move |args| for_printf.check(formatted_length(args)).and_then(|()| printf(args)))
    }
}

pub fn call(pos: Pos, function: &str, argument: Option<Expr>) -> CommandNode {
    CommandNode { pos, args: [Expr::Identifier(pos, function.into())].into_iter().chain(argument).collect() }
}

fn metered(pos: Pos, argument: Option<Expr>) -> PipeNode {
    PipeNode { pos, decl: Vec::new(), commands: vec![call(pos, METER, argument)], is_assign: false }
}

fn instrument_expression(expression: &mut Expr) {
    match expression {
        Expr::Pipe(_, pipe) => instrument_pipe(pipe),
        Expr::Chain(_, inner, _) => instrument_expression(inner),
        _ => {}
    }
}

fn instrument_pipe(pipe: &mut PipeNode) {
    for mut command in std::mem::take(&mut pipe.commands) {
        let pos = command.pos;
        command.args.iter_mut().for_each(instrument_expression);
        for argument in command.args.iter_mut().skip(1) {
            *argument = Expr::Pipe(pos, metered(pos, Some(std::mem::replace(argument, Expr::Nil(pos)))));
        }
        pipe.commands.extend([command, call(pos, METER, None)]);
    }
}

/// Makes every argument and every result pass the meter.
pub fn instrument(list: &mut ListNode) {
    for node in &mut list.nodes {
        match node {
            Node::Action(action) => instrument_pipe(&mut action.pipe),
            Node::If(branch) | Node::Range(branch) | Node::With(branch) => {
                instrument_pipe(&mut branch.pipe);
                std::iter::once(&mut branch.body).chain(&mut branch.else_body).for_each(instrument);
            }
            Node::Template(call) => instrument_pipe(call.pipe.get_or_insert_with(|| metered(call.pos, None))),
            Node::List(inner) => instrument(inner),
            Node::Text(_) | Node::Define(_) | Node::Break(_) | Node::Continue(_) => {}
        }
    }
}

/// A template's output, which fails once it is longer than the limit.
#[derive(Default)]
pub struct Output(pub String);

impl std::fmt::Write for Output {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.0 += text;
        if self.0.len() as u64 > limits::EXPORT_OUTPUT_BYTES { Err(std::fmt::Error) } else { Ok(()) }
    }
}
