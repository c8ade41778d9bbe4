" Matches a model's pattern in the current buffer. Of the editor's ways to do that, only search() has a time limit.
" Invariant: a pattern that runs out of time fails the call; it is never taken for one that does not match.

let s:cpoptions = &cpoptions
set cpoptions&vim

" As searchpos(). `last` is the line to stop at, or 0.
function! mcp_vim#search#next(pattern, flags, last, ...) abort
  let l:found = call('searchpos', [a:pattern, a:flags, a:last, s:time_left() + 1] + a:000)
  call s:time_left()
  return l:found
endfunction

" [line, column] of the first match in each of up to `most` lines.
function! mcp_vim#search#lines(pattern, first, last, most) abort
  let [l:places, l:line] = [[], a:first]
  while l:line <= a:last && len(l:places) < a:most
    call cursor(l:line, 1)
    let l:place = mcp_vim#search#next(a:pattern, 'cnW', a:last)
    if l:place[0] == 0
      break
    endif
    call add(l:places, l:place)
    let l:line = max([l:line, l:place[0]]) + 1
  endwhile
  return l:places
endfunction

" Does the matching that :substitute with these `flags` will do, since that command cannot be stopped.
function! mcp_vim#search#rehearse(pattern, first, last, flags) abort
  " Without a repeat or a choice, there is nothing to go back to.
  if a:pattern !~# '[*+{?=|@&%]'
    return
  endif
  let l:options = {'ignorecase': a:flags =~# 'i[^I]*$', 'smartcase': 0}
  " Each g reverses the one before.
  let l:Rehearse = count(a:flags, 'g') % 2 ? function('s:every_match') : function('mcp_vim#search#lines')
  call mcp_vim#buffer#with_options(l:options, {-> l:Rehearse(a:pattern, a:first, a:last, a:last)})
endfunction

function! s:every_match(pattern, first, last, ...) abort
  call cursor(a:first, 1)
  if mcp_vim#search#next(a:pattern, 'cW', a:last)[0] > 0
    " The editor goes on by itself for as long as it is told to skip.
    call mcp_vim#search#next(a:pattern, 'nWz', a:last, {-> mcp_vim#calls#search_time() > 0})
  endif
endfunction

function! s:time_left() abort
  let l:left = mcp_vim#calls#search_time()
  if l:left <= 0
    throw 'rpc/pattern_too_slow: the search ran out of time, so nothing was done; '
          \ . 'use a simpler pattern, or fewer lines or buffers'
  endif
  return l:left
endfunction

let &cpoptions = s:cpoptions
