//! `call_batch`: several calls in one, over as many rounds of input as they need.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;

use super::arguments::Arguments;
use super::joined::{self, Item, State};
use super::{Errand, Fault, Outcome};
use crate::config::Config;
use crate::dispatch::hints::Hints;
use crate::protocol::{Json, Object, Request, RpcError, ToolResult, clipped, input};
use crate::store::FairCache;

const ITEM_ARGUMENTS: [&str; 5] = ["call_id", "tool_name", "tool_args", "upstream_hint", "intent"];
const EXAMPLE: &str =
    r#"Example: "calls": [{"call_id": "a", "tool_name": "server__tool", "tool_args": {}}]"#;

const LIFETIME: Duration = Duration::from_secs(3600);
const MAX_ROUNDS: usize = 50;

/// The batches that wait for input. What their calls have returned so far is kept here, so that
/// none is run again.
pub struct Batches {
    waiting: FairCache<String, Arc<Mutex<Option<Progress>>>>,
    max_size: usize,
}

struct Progress {
    /// A state continues only the call that it was made for.
    call: (String, Json),
    states: Vec<State>,
    rounds: usize,
}

impl Batches {
    pub fn new(config: &Config) -> Self {
        Self {
            waiting: FairCache::new(config.hub.limits.stored_result_bytes.0, LIFETIME),
            max_size: config.hub.max_batch_size.0,
        }
    }

    pub fn sweep(&self) {
        self.waiting.sweep();
    }
}

impl Errand<'_> {
    pub(super) async fn call_batch(&self) -> Result<Outcome, Fault> {
        let is_sequential = match self.arguments.text("batch_mode")?.as_deref() {
            None | Some("parallel") => false,
            Some("sequential") => true,
            Some(_) => return Err("batch_mode must be parallel or sequential".to_owned().into()),
        };
        let calls = self.calls()?;
        let conversation = self.hub.budgets.conversations.of(self.caller());
        let budget = self.hub.budgets.of_call(self.caller(), self.outer);
        let Progress { call, mut states, rounds } = match self.request.params.text(input::STATE) {
            Some(state) => self.resumed(&state)?,
            None => {
                joined::check_room(
                    calls.iter().map(|(id, _)| id),
                    budget.map(|budget| conversation.ledger.grantable(budget)),
                )?;
                let call = (self.outer.tool.name().to_owned(), self.outer.arguments.detached());
                Progress { call, states: calls.iter().map(|_| State::Waiting).collect(), rounds: 0 }
            }
        };

        self.requester.merge_progress();
        let share = budget.map(|budget| joined::even_share(budget, calls.len()));
        let steps = states.iter_mut().zip(&calls).enumerate();
        if is_sequential {
            for (index, (state, (_, arguments))) in steps {
                self.advance(index, state, arguments, share).await;
                if !state.is_success() {
                    break;
                }
            }
        } else {
            join_all(
                steps
                    .map(|(index, (state, (_, arguments)))| {
                        self.advance(index, state, arguments, share)
                    })
                    .collect::<Vec<_>>(),
            )
            .await;
        }
        if rounds < MAX_ROUNDS && states.iter().any(|state| matches!(state, State::Asking(_))) {
            return Ok(Outcome::Answer(
                self.parked(Progress { call, states, rounds: rounds + 1 }),
                Vec::new(),
            ));
        }

        let items =
            calls.into_iter().zip(states).map(|((id, _), state)| Item { id, state }).collect();
        let fitter = self.hub.budgets.fitter.clone();
        let join = move || joined::join(items, budget, &conversation, &fitter);
        Ok(Outcome::Answer(self.hub.budgets.off_thread(join).await?, Vec::new()))
    }

    /// Returns each call's id and arguments. None runs unless all can be read.
    fn calls(&self) -> Result<Vec<(String, Arguments)>, String> {
        let calls = self.arguments.list("calls").filter(|calls| !calls.is_empty());
        let (calls, most) = (
            calls.ok_or_else(|| format!("calls must be a list of calls. {EXAMPLE}"))?,
            self.hub.batches.max_size,
        );
        if calls.len() > most {
            return Err(format!("A batch holds at most {most} calls, so none was run. Split it."));
        }
        let read = |index: usize, call: &Json| {
            let arguments = Arguments::new(call, &ITEM_ARGUMENTS)?;
            arguments.text("tool_name")?.ok_or("tool_name is missing")?;
            arguments.tool_args().and(arguments.hints())?;
            let id = arguments
                .text("call_id")?
                .map_or((index + 1).to_string(), |id| crate::catalog::one_line(clipped(&id, 40)));
            Ok((id, arguments))
        };
        let explained = |(index, call)| {
            read(index, call).map_err(|reason: String| {
                format!("No call was run. In calls[{index}], {reason}. {EXAMPLE}")
            })
        };
        calls.iter().enumerate().map(explained).collect()
    }

    /// Runs a call that hasn't finished, with its part of the answers if it has asked.
    async fn advance(
        &self,
        index: usize,
        state: &mut State,
        arguments: &Arguments,
        share: Option<scp_filter::Budget>,
    ) {
        let mut params = Object::default();
        match state {
            State::Waiting => {}
            State::Asking(interim) => {
                let (answers, prefix) = (
                    self.request.params.object(input::RESPONSES).unwrap_or_default(),
                    format!("{index}."),
                );
                let own = answers.members().filter_map(|(key, answer)| {
                    Some((key.strip_prefix(&prefix)?.to_owned(), answer.clone()))
                });
                params.set(input::RESPONSES, own.collect::<Object>());
                interim
                    .get(input::STATE)
                    .inspect(|state| params.set(input::STATE, (*state).clone()));
            }
            State::Done(_) | State::Unrun(_) => return,
        }
        let run = async {
            let mut call = self.inner_call(arguments).await?;
            // `scp_get_more` fits its own page, before the other results are known.
            call.hints = call.hints.map(|hints| Hints { max_tokens: share, ..hints });
            let request = Request { params, ..self.request.clone() };
            self.hub
                .execute(call, &request, self.requester)
                .await
                .map_err(|error| error.with_data())
        };
        *state = match run.await {
            Ok(delivery) if input::is_required(&delivery.result.members) => {
                State::Asking(delivery.result.members)
            }
            Ok(delivery) => State::Done(Box::new(delivery)),
            Err(reason) => State::Unrun(reason),
        };
    }

    fn resumed(&self, state: &str) -> Result<Progress, RpcError> {
        let kept = self
            .hub
            .batches
            .waiting
            .remove(self.caller().principal(), state)
            .and_then(|kept| kept.lock().take());
        let arguments = |json: &Json| json.decode::<serde_json::Value>().ok();
        let is_same = |kept: &Progress| {
            kept.call.0 == self.outer.tool.name()
                && arguments(&kept.call.1) == arguments(&self.outer.arguments)
        };
        let mut progress = kept.filter(is_same).ok_or_else(|| {
            RpcError::invalid_params("The requestState is unknown, used or expired. Some of its batch's calls may have had an effect")
        })?;
        progress.states.iter_mut().for_each(|state| state.hide_unless_visible_to(self.caller()));
        Ok(progress)
    }

    /// Keeps the batch, and returns all its questions as one interim result.
    fn parked(&self, progress: Progress) -> ToolResult {
        let (mut questions, mut bytes) = (Vec::new(), progress.call.1.as_str().len());
        for (index, state) in progress.states.iter().enumerate() {
            match state {
                State::Asking(interim) => {
                    let own = interim.object(input::REQUESTS).unwrap_or_default();
                    questions.extend(
                        own.members()
                            .map(|(key, question)| (format!("{index}.{key}"), question.clone())),
                    );
                    bytes += interim.written_len();
                }
                State::Done(delivery) => bytes += delivery.result.members.written_len(),
                State::Waiting | State::Unrun(_) => {}
            }
        }
        let state = format!("{}batch{:032x}", input::PARKED, rand::random::<u128>());
        let kept = || Arc::new(Mutex::new(Some(progress)));
        self.hub.batches.waiting.get_or_insert(
            self.caller().principal(),
            state.clone(),
            4096 + bytes,
            kept,
        );
        ToolResult::interim(input::required(questions.into_iter().collect(), state))
    }
}
