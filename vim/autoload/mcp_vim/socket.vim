" A TCP connection that carries lines of JSON, the same in Vim and in Neovim.
" Invariant: a socket that was closed calls nobody.

let s:cpoptions = &cpoptions
set cpoptions&vim

" Returns a socket, or {} if nobody answers within about `wait` milliseconds. Neovim takes no such limit.
" `on_lines` gets the socket and all whole lines that have arrived; `on_close` gets the socket.
function! mcp_vim#socket#open(host, port, wait, on_lines, on_close) abort
  let l:socket = {'is_open': 1, 'pieces': [], 'on_lines': a:on_lines, 'on_close': a:on_close}
  try
    if has('nvim')
      let l:address = trim(a:host, '[]') . ':' . a:port
      let l:socket.channel = sockconnect('tcp', l:address, {'on_data': function('s:on_data', [l:socket])})
      return l:socket.channel > 0 ? l:socket : {}
    endif
    let l:socket.channel = ch_open(a:host . ':' . a:port, {
          \ 'mode': 'raw',
          \ 'waittime': a:wait,
          \ 'callback': {_, text -> s:receive(l:socket, split(text, "\n", 1))},
          \ 'close_cb': {_ -> s:lose(l:socket)},
          \ })
    return ch_status(l:socket.channel) ==# 'open' ? l:socket : {}
  catch /^Vim\%((\a\+)\)\=:/
    return {}
  endtry
endfunction

function! mcp_vim#socket#send(socket, value) abort
  if !a:socket.is_open
    return
  endif
  let l:line = s:encode(a:value) . "\n"
  try
    if has('nvim')
      call chansend(a:socket.channel, l:line)
    else
      call ch_sendraw(a:socket.channel, l:line)
    endif
  catch /^Vim\%((\a\+)\)\=:/
    call s:lose(a:socket)
  endtry
endfunction

function! mcp_vim#socket#close(socket) abort
  let a:socket.is_open = 0
  silent! call call(has('nvim') ? 'chanclose' : 'ch_close', [a:socket.channel])
endfunction

function! mcp_vim#socket#decode(line) abort
  return json_decode(s:holds_raw_bytes() ? iconv(a:line, 'latin1', 'utf-8') : a:line)
endfunction

" Without a locale, Vim takes UTF-8 for Latin-1. The conversions that its JSON functions make must then be undone.
function! s:holds_raw_bytes() abort
  return &encoding ==# 'latin1' && v:ctype =~# '^\%(C\|POSIX\)\=$' && &fileencodings !~? 'utf-8'
endfunction

function! s:encode(value) abort
  try
    return s:holds_raw_bytes() ? iconv(json_encode(a:value), 'utf-8', 'latin1') : json_encode(a:value)
  catch /E474:/
    " Neovim refuses text that is not UTF-8. Its other encoder leaves such bytes to the server.
    return luaeval('vim.json.encode(_A)', a:value)
  endtry
endfunction

function! s:on_data(socket, channel, parts, event) abort
  if a:parts ==# ['']
    call s:lose(a:socket)
  else
    call s:receive(a:socket, a:parts)
  endif
endfunction

" The first of `parts` continues a line, and the last starts one.
function! s:receive(socket, parts) abort
  call add(a:socket.pieces, a:parts[0])
  if len(a:parts) > 1 && a:socket.is_open
    let l:lines = [join(a:socket.pieces, '')] + a:parts[1:-2]
    let a:socket.pieces = [a:parts[-1]]
    call call(a:socket.on_lines, [a:socket, l:lines])
  endif
endfunction

function! s:lose(socket) abort
  if a:socket.is_open
    call mcp_vim#socket#close(a:socket)
    call call(a:socket.on_close, [a:socket])
  endif
endfunction

let &cpoptions = s:cpoptions
