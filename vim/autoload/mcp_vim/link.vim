" The connection to mcp-vim: the hello, reconnecting, and the order of calls.
" Invariant: calls run one at a time, a reply goes only to the connection that asked, and the token is never shown.

let s:cpoptions = &cpoptions
set cpoptions&vim

let s:INSTANCE = sha256(hostname() . getpid() . localtime() . string(reltime()))[:31]
let s:QUICK_RETRIES = 60
let s:QUICK_RETRY_MS = 1000
let s:SLOW_RETRY_MS = 10000
let s:SIGN_OF_LIFE_MS = 30000
let s:URL = '\v\c^(https?)://(\[[0-9a-f:.]+\]|[^][/:@ ]+):(\d{1,5})/([^/]+)%(/[^/]+){-}/([^/]+)/?$'

" Where to connect, and how that has gone. Empty while the user wants no connection.
let s:link = {}
let s:calls = []
let s:is_busy = 0

function! mcp_vim#link#connect(argument) abort
  let l:url = trim(a:argument)
  if l:url !~? '^\a\+://'
    if !exists('g:mcp_broker_url')
      return s:warn('give a whole URL, or set g:mcp_broker_url to what mcp-vim --print-url prints')
    endif
    let l:url = substitute(trim(g:mcp_broker_url), '/*$', '/', '') . l:url
  endif
  let l:parts = matchlist(l:url, s:URL)
  if empty(l:parts)
    return s:warn('write http://HOST:PORT/TOKEN/NAME: what mcp-vim --print-url prints, then a name for this editor')
  endif
  let [l:scheme, l:host, l:port, l:token, l:name] = l:parts[1:5]
  let l:is_local = l:host =~? '\v^%(localhost|127\.[0-9.]+|\[::1\])$'
  if l:scheme ==? 'https' && !l:is_local
    return s:warn('an editor cannot speak TLS; forward the port with ssh, and connect to 127.0.0.1')
  elseif !has('nvim') && !(has('channel') && has('timers'))
    return s:warn('this Vim lacks +channel or +timers; install a larger build')
  endif
  call mcp_vim#link#disconnect()
  let g:mcp_vim_target = l:name
  let s:link = {'host': l:host, 'port': l:port, 'token': l:token, 'name': l:name, 'is_local': l:is_local,
        \ 'socket': {}, 'timer': -1, 'failures': 0, 'was_welcomed': 0, 'status': ''}
  call s:dial()
endfunction

function! mcp_vim#link#disconnect() abort
  if empty(s:link)
    return
  endif
  let [l:link, s:link] = [s:link, {}]
  unlet! g:mcp_vim_target
  call timer_stop(l:link.timer)
  if !empty(l:link.socket)
    call mcp_vim#socket#send(l:link.socket, [0, ['quit']])
    call mcp_vim#socket#close(l:link.socket)
  endif
endfunction

function! mcp_vim#link#status() abort
  if empty(s:link)
    return 'mcp-vim: not connected; use :Mcp URL'
  endif
  return printf('mcp-vim: %s at %s:%s: %s', s:link.name, s:link.host, s:link.port, s:link.status)
endfunction

function! s:dial(...) abort
  " Vim stands still while it waits, so frequent attempts must be short.
  let l:is_frequent = s:link.failures > 0 && s:link.failures <= s:QUICK_RETRIES
  let l:wait = s:link.is_local ? 20 : l:is_frequent ? 100 : 1000
  let l:socket = mcp_vim#socket#open(s:link.host, s:link.port, l:wait,
        \ function('s:on_lines'), function('s:on_close'))
  let s:link.socket = l:socket
  if empty(l:socket)
    return s:retry('nobody answers')
  endif
  let s:link.status = 'waiting for the server to answer'
  let l:extension = {'extension': 1, 'home': resolve($HOME), 'copy_endings': [&backupext, &patchmode]}
  call mcp_vim#socket#send(l:socket, ['mcp-vim', s:link.token, 1, 0, s:link.name, s:INSTANCE, l:extension])
  call mcp_vim#socket#send(l:socket, [0, ['sessions-done']])
endfunction

function! s:retry(why) abort
  let s:link.status = a:why . '; retrying'
  let s:link.failures += 1
  call timer_stop(s:link.timer)
  let l:pause = s:link.failures <= s:QUICK_RETRIES ? s:QUICK_RETRY_MS : s:SLOW_RETRY_MS
  let s:link.timer = timer_start(l:pause, function('s:dial'))
  if s:link.failures == 1
    call s:tell('WarningMsg', mcp_vim#link#status())
  endif
endfunction

function! s:on_close(socket) abort
  if a:socket is# get(s:link, 'socket')
    call s:retry('the connection was lost')
  endif
endfunction

function! s:on_welcome(socket) abort
  call extend(s:link, {'status': 'connected', 'failures': 0})
  " Writing is what shows that the other end has gone, as after a sleep.
  let s:link.timer = timer_start(s:SIGN_OF_LIFE_MS, {_ -> mcp_vim#socket#send(a:socket, [0, ['alive']])},
        \ {'repeat': -1})
  let s:link.was_welcomed = 1
  call s:tell('None', mcp_vim#link#status())
endfunction

" A URL that never worked is wrong. One that did may work again.
function! s:on_refusal(socket, why) abort
  call mcp_vim#socket#close(a:socket)
  if s:link.was_welcomed
    return s:retry('refused: ' . a:why)
  endif
  let s:link.status = 'refused: ' . a:why
  call s:warn('refused: ' . a:why)
endfunction

" All lines are read before any call runs, so that a call whose cancellation has arrived too is dropped.
function! s:on_lines(socket, lines) abort
  for l:line in a:lines
    try
      let [l:head, l:message] = mcp_vim#socket#decode(l:line)
      let l:verb = l:head is# 'error' ? 'refusal' : l:message[0]
    catch
      return s:on_refusal(a:socket, 'what answers there is not mcp-vim; check the port')
    endtry
    if l:verb is# 'refusal'
      return s:on_refusal(a:socket, l:message)
    elseif l:verb is# 'welcome'
      call s:on_welcome(a:socket)
    elseif l:verb is# 'call'
      call add(s:calls, {'socket': a:socket, 'id': l:message[1], 'method': l:message[2], 'arguments': l:message[3:]})
    elseif l:verb is# 'cancel'
      call filter(s:calls, {_, call -> call.socket isnot# a:socket || call.id != l:message[1]})
    endif
  endfor
  call s:run_calls()
endfunction

" Vim reads on while a call sleeps or waits for a key.
function! s:run_calls() abort
  if s:is_busy
    return
  endif
  let s:is_busy = 1
  try
    while !empty(s:calls)
      let l:call = remove(s:calls, 0)
      if l:call.socket.is_open
        call mcp_vim#socket#send(l:call.socket, [0, ['reply', l:call.id] + s:outcome(l:call)])
      endif
    endwhile
  finally
    let s:is_busy = 0
  endtry
endfunction

function! s:outcome(call) abort
  try
    return [1, mcp_vim#calls#run(a:call.method, a:call.arguments)]
  catch
    return [0, v:exception]
  endtry
endfunction

function! s:warn(text) abort
  call s:tell('ErrorMsg', 'mcp-vim: ' . a:text)
endfunction

" A message that wraps would leave the editor at a hit-enter prompt, where Neovim answers no call.
function! s:tell(highlight, text) abort
  let l:room = max([v:echospace, 40])
  let l:fits = a:highlight ==# 'ErrorMsg' || strchars(a:text) <= l:room
  execute 'echohl' a:highlight
  echomsg l:fits ? a:text : strcharpart(a:text, 0, l:room - 3) . '...'
  echohl None
endfunction

let &cpoptions = s:cpoptions
