" The methods that the server may call, and the terms under which a call still runs.
" Invariant: a call runs only on the files that the server has checked, and changes nothing after it has expired.

let s:cpoptions = &cpoptions
set cpoptions&vim

let s:START = reltime()
let s:METHODS = {
      \ 'ping': {-> 1},
      \ 'locate': {about -> s:locate(about)},
      \ 'guarded': {terms, method, arguments -> s:guarded(terms, method, arguments)},
      \ 'state': 'mcp_vim#read#state',
      \ 'diagnostics': 'mcp_vim#read#diagnostics',
      \ 'read_lines': 'mcp_vim#read#lines',
      \ 'excerpts': 'mcp_vim#read#excerpts',
      \ 'grep': 'mcp_vim#read#grep',
      \ 'open': 'mcp_vim#edit#open',
      \ 'replace_lines': 'mcp_vim#edit#replace_lines',
      \ 'substitute': 'mcp_vim#edit#substitute',
      \ 'undo': {buffer, tick -> mcp_vim#edit#travel('undo', buffer, tick)},
      \ 'redo': {buffer, tick -> mcp_vim#edit#travel('redo', buffer, tick)},
      \ 'update': 'mcp_vim#edit#save',
      \ 'set_cursor': 'mcp_vim#edit#set_cursor',
      \ 'ex': 'mcp_vim#edit#ex',
      \ }

let [s:expires, s:searches_end] = [0, 0]

function! mcp_vim#calls#run(method, arguments) abort
  if !has_key(s:METHODS, a:method)
    throw 'rpc/unknown_method: install the plugin that came with this mcp-vim'
  elseif mode(1) =~# '^r[?m]'
    " Vim reads its channels even here, in the middle of a command. A buffer may be half loaded.
    throw 'rpc/at_prompt: the editor is waiting for its user at a prompt, so nothing was done; call again later'
  endif
  return call(s:METHODS[a:method], a:arguments)
endfunction

" To be called just before a change, since loading a buffer can take long or wait for the user.
function! mcp_vim#calls#check_time() abort
  if s:clock() > s:expires
    throw 'rpc/expired: the editor was busy for too long, so nothing was done; call again'
  endif
endfunction

" How many milliseconds the call's patterns may still take.
function! mcp_vim#calls#search_time() abort
  return s:searches_end - s:clock()
endfunction

function! s:clock() abort
  return float2nr(reltimefloat(reltime(s:START)) * 1000)
endfunction

function! s:locate(about) abort
  let l:files = s:files(a:about)
  return {'clock': s:clock(), 'cwd': getcwd(), 'files': l:files, 'seal': sha256(string(l:files))}
endfunction

" `about` is a path, a list of buffers, an empty list for all loaded ones, or null.
function! s:files(about) abort
  if type(a:about) == v:t_string
    let l:name = a:about =~# '^/' ? a:about : getcwd() . '/' . a:about
    return [[0, l:name, resolve(l:name)]]
  elseif type(a:about) != v:t_list
    return []
  endif
  let l:buffers = empty(a:about) ? filter(range(1, bufnr('$')), 'bufloaded(v:val)') : copy(a:about)
  return map(l:buffers, {_, buffer -> [buffer] + mcp_vim#buffer#names(buffer)})
endfunction

function! s:guarded(terms, method, arguments) abort
  let s:expires = a:terms.expires
  " :substitute does its matching again, and the user cannot type meanwhile.
  let s:searches_end = s:clock() + (s:expires - s:clock()) * 2 / 5
  call mcp_vim#calls#check_time()
  if sha256(string(s:files(a:terms.about))) !=# a:terms.seal
    throw 'rpc/moved: a buffer or the directory changed just now, so nothing was done; call again'
  endif
  return mcp_vim#calls#run(a:method, a:arguments)
endfunction

let &cpoptions = s:cpoptions
