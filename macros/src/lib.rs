//! The `#[tool]` and `#[backend]` attributes. Use them through `scp-hub`, which documents them.
//!
//! Each leaves the function as it is and adds one registration beside it. The logic is in
//! `scp-hub`.

mod backend;
mod function;
mod tool;

use proc_macro::TokenStream;
use proc_macro2::TokenStream as Tokens;
use syn::ItemFn;

/// Registers an async function as a tool.
#[proc_macro_attribute]
pub fn tool(options: TokenStream, item: TokenStream) -> TokenStream {
    with_registration(item, |function| tool::register(options.into(), function))
}

/// Registers a function that makes a backend.
#[proc_macro_attribute]
pub fn backend(options: TokenStream, item: TokenStream) -> TokenStream {
    with_registration(item, |function| backend::register(options.into(), function))
}

/// Keeps the item on an error too, so that one mistake gives one message.
fn with_registration(
    mut item: TokenStream,
    register: impl FnOnce(&ItemFn) -> syn::Result<Tokens>,
) -> TokenStream {
    let registration = syn::parse(item.clone()).and_then(|function| register(&function));
    item.extend(TokenStream::from(registration.unwrap_or_else(syn::Error::into_compile_error)));
    item
}
