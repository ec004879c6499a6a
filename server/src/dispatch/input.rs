//! Puts an interim result's questions to a legacy client, and repeats the request with its answers.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::time::timeout;

use super::{Dispatcher, Mirrored};
use crate::caller::Requester;
use crate::protocol::input::{self, Kind};
use crate::protocol::{Code, Json, Object, Request, RpcError, ToolResult, clipped};

/// Ends a modern server's asking in a circle. A legacy server's own timeouts end its asking.
const MAX_ROUNDS: usize = 10;

/// A client that has vanished must not hold a server's call for ever.
const PATIENCE: Duration = Duration::from_secs(3600);

/// The pause before repeating a request that was only told to come back.
const POLL_PAUSE: Duration = Duration::from_millis(250);

impl Dispatcher {
    pub(super) async fn run_with_input(
        self: &Arc<Self>,
        mut request: Request,
        requester: &Arc<Requester>,
        mirrored: Option<&Mirrored>,
    ) -> Result<Object, RpcError> {
        let mut rounds = 0;
        loop {
            let result = self.run_method(&request, requester, mirrored).await?;
            if requester.revision.is_modern() || !input::is_required(&result) {
                return Ok(result);
            }
            rounds += usize::from(input::parked_state(&result).is_none());
            let answers = match rounds {
                ..=MAX_ROUNDS => Box::pin(answers_to(&result, requester)).await,
                _ => Err(format!("it asked over {MAX_ROUNDS} times")),
            };
            match answers
                .map_err(|cause| format!("The server needs input that it can't get: {cause}."))
            {
                Ok(answers) => request.params.set(input::RESPONSES, answers),
                Err(reason) if request.method == "tools/call" => {
                    return Ok(ToolResult::error(reason).members);
                }
                Err(reason) => return Err(RpcError::new(Code::Internal, reason)),
            }
            request.params.remove(input::STATE);
            result
                .get(input::STATE)
                .inspect(|state| request.params.set(input::STATE, (*state).clone()));
        }
    }
}

async fn answers_to(result: &Object, requester: &Requester) -> Result<Object, String> {
    let questions = result.object(input::REQUESTS).unwrap_or_default();
    if questions.is_empty() {
        tokio::time::sleep(POLL_PAUSE).await;
    }
    let answers: Vec<_> =
        questions.members().map(|(key, question)| answer(key, question, requester)).collect();
    tokio::select! {
        biased;
        // Repeating the request without answers finds out what is still wanted.
        () = requester.questions_changed.notified() => Ok(Object::default()),
        answers = timeout(PATIENCE, try_join_all(answers)) => {
            Ok(answers.map_err(|_| "the client didn't answer within an hour")??.into_iter().collect())
        }
    }
}

async fn answer(
    key: &str,
    question: &Json,
    requester: &Requester,
) -> Result<(String, Json), String> {
    let question = question.object().unwrap_or_default();
    let (method, params) = (
        question.text("method").unwrap_or_default(),
        question.object("params").unwrap_or_default(),
    );
    let kind = Kind::of_method(&method)
        .filter(|kind| kind.undeclared(&params, &requester.capabilities).is_none());
    let (kind, peer) = kind
        .zip(requester.peer.as_ref())
        .ok_or_else(|| format!("this client doesn't support its {}", clipped(&method, 64)))?;
    let answer = peer.ask(requester.outbox(), kind, &params).await;
    Ok((
        key.to_owned(),
        answer.unwrap_or_else(|error| Object::default().with(input::FAILED, error.0)).into(),
    ))
}
